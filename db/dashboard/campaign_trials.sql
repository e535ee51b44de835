SELECT task_id AS task, ordinal
FROM jobs j JOIN tasks k ON k.job_id = j.id JOIN trials t ON t.task_id = k.id
WHERE j.campaign_id = :campaign AND (:status IS NULL OR status = :status)
    AND (:card IS NULL OR k.card_id = :card::bigint) AND (:kernel IS NULL OR j.kernel = :kernel)
ORDER BY task, ordinal;

SELECT * FROM @trial t
