SELECT task, ordinal, disqualified
FROM report_trials t JOIN (
    SELECT task_id AS task, ordinal,
        status = 'ok' AND coalesce((job_id, config_id) IN @wrong_configs, false) AS disqualified
    FROM trials WHERE cell_id = :cell) marked USING (task, ordinal), LATERAL (
    SELECT CASE :sort WHEN 'time_us' THEN to_jsonb(time_us) WHEN 'error' THEN to_jsonb(error)
        WHEN 'compile_seconds' THEN to_jsonb(compile_seconds)
        WHEN 'registers' THEN to_jsonb(registers) WHEN 'spill_bytes' THEN to_jsonb(spill_bytes)
        WHEN 'status' THEN to_jsonb(status) WHEN 'phase' THEN to_jsonb(phase)
        WHEN 'campaign' THEN to_jsonb(campaign) WHEN 'task' THEN to_jsonb(task)
        ELSE config -> substr(:sort, length('config.') + 1) END AS key) sorted
WHERE cell = :cell AND (:environment IS NULL OR environment = :environment::bigint)
    AND (:campaign IS NULL OR campaign = :campaign::bigint)
    AND (:status IS NULL OR status = :status) AND (:phase IS NULL OR phase = :phase)
    AND (:config IS NULL OR NOT EXISTS (SELECT FROM jsonb_each_text(:config::jsonb) wanted
                                        WHERE config->>wanted.key IS DISTINCT FROM wanted.value))
-- Times that cannot win come after those that can.
ORDER BY :sort = 'time_us' AND (status <> 'ok' OR disqualified OR phase = 'ragged'),
    CASE WHEN :order = 'asc' THEN key END NULLS LAST,
    CASE WHEN :order = 'desc' THEN key END DESC NULLS LAST, task, ordinal;

SELECT finished_at, campaign, environment, device_model, simulated, host, card, uuid,
    batch, phase, config,
    status, time_us, eager_us, error, compile_seconds, registers, spill_bytes, clock_mhz,
    temperature_c, disturbed, message, to_jsonb(samples_us) AS samples_us
FROM report_trials WHERE task = page.task AND ordinal = page.ordinal
