-- For each job, the card's calibrations over the median of the other cards'.
SELECT own.job_id, own.at, own.pace_us / peers.pace_us AS ratio
FROM (SELECT job_id, max(finished_at) AS at,
        percentile_cont(0.5) WITHIN GROUP (ORDER BY pace_us) AS pace_us
    FROM @card_tasks k WHERE pace_us IS NOT NULL GROUP BY 1) own,
    LATERAL (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY pace_us) AS pace_us FROM tasks
        WHERE job_id = own.job_id AND pace_us IS NOT NULL AND card_id <> :card) peers
WHERE peers.pace_us > 0
