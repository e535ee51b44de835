-- The tasks' counts lead to the page, since a campaign may have millions of trials.
WITH counted AS (
    SELECT k.id, k.trials - k.pruned AS kept,
        sum(k.trials - k.pruned) OVER (ORDER BY k.id) - (k.trials - k.pruned) AS before
    FROM jobs j JOIN tasks k ON k.job_id = j.id
    WHERE j.campaign_id = :campaign AND (:card IS NULL OR k.card_id = :card::bigint)
        AND (:kernel IS NULL OR j.kernel = :kernel))
SELECT k.id AS task, ordinal, (SELECT sum(kept) FROM counted) AS total
FROM counted k, LATERAL (SELECT ordinal FROM trials WHERE task_id = k.id ORDER BY ordinal
    OFFSET greatest(:offset::bigint - before, 0)) t
WHERE before + kept > :offset::bigint AND before < :offset::bigint + :limit::bigint
ORDER BY task, ordinal LIMIT :limit;

SELECT * FROM @trial t
