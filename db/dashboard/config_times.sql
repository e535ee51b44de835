-- Each config that ran on a cell and could win it. A final's time is preferred.
SELECT config_id, coalesce(avg(time_us) FILTER (WHERE final), avg(time_us))::real AS time_us,
    count(*) AS trials
FROM trials
WHERE cell_id = :cell AND environment_id = :environment AND status = 'ok' AND time_us > 0
    AND batch = (SELECT batch FROM cells WHERE id = :cell) AND config_id IS NOT NULL
    AND (job_id, config_id) NOT IN @wrong_configs
    AND NOT (SELECT calibration FROM tasks WHERE id = task_id)
GROUP BY 1
