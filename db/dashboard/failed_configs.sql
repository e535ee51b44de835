-- Read from the index alone. A vendor's library that is absent is no failure.
SELECT j.id AS job_id, f.*
FROM jobs j, LATERAL (
    SELECT status, config_id, count(*) AS trials FROM trials
    WHERE job_id = j.id AND status NOT IN ('ok', 'skipped') AND config_id IS NOT NULL
    GROUP BY 1, 2) f
WHERE j.campaign_id = :campaign
