-- Each config that ran on a cell and never gave a wrong result there. A final's time is preferred.
SELECT config_id,
    coalesce(avg(time_us) FILTER (WHERE final AND status = 'ok'),
             avg(time_us) FILTER (WHERE status = 'ok'))::real AS time_us,
    count(*) AS trials
FROM trials
WHERE cell_id = :cell AND environment_id = :environment AND config_id IS NOT NULL
    AND batch = (SELECT batch FROM cells WHERE id = :cell)
GROUP BY 1 HAVING bool_or(status = 'ok' AND time_us > 0) AND NOT bool_or(status = 'wrong')
