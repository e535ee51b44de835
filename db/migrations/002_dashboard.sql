CREATE INDEX trials_failed ON trials (job_id, status, config_id)
    WHERE status NOT IN ('ok', 'skipped');
CREATE INDEX ON job_cells (cell_id);

-- "N=576 K=2048": the sizes, then the fields that have no everyday value.
CREATE FUNCTION shape_label(problem jsonb) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(string_agg(key || '=' || value, ' ' ORDER BY
        array_position(ARRAY['E', 'N', 'K', 'hidden', 'top_k'], key), key COLLATE "C"), 'default')
    FROM jsonb_each_text(problem)
    WHERE key || '=' || value NOT IN ('block_n=128', 'block_k=128', 'block_n=0', 'block_k=0',
        'group_size=0', 'zero_points=0', 'g_idx=0', 'bias=0', 'ep=1', 'quant=none',
        'routing=uniform', 'dtype=bfloat16')
$$;
ALTER TABLE problems ADD COLUMN label text GENERATED ALWAYS AS (shape_label(problem)) STORED;

-- The report_ views are a public interface (docs/dashboard.md): columns may only be added.

CREATE VIEW report_campaigns AS
SELECT c.id AS campaign, c.name, coalesce(c.request->>'mode', 'tune') AS mode,
    CASE WHEN c.state = 'running' AND c.follow_until < now() THEN 'paused' ELSE c.state END
        AS state,
    coalesce(c.progress->>'phase', 'waiting') AS phase, c.device_model, c.channel,
    EXISTS (SELECT FROM jobs j JOIN environments v ON v.id = j.environment_id
            WHERE j.campaign_id = c.id AND v.simulated) AS simulated,
    c.release, coalesce(c.message, c.progress->>'blocked') AS message,
    (c.progress->>'fraction')::real AS fraction,
    (c.progress->>'elapsed')::real AS elapsed_seconds,
    (c.progress->>'seconds_left')::real AS seconds_left,
    (c.progress->>'cells')::bigint AS cells,
    (c.progress->>'cells_done')::bigint AS cells_done,
    (c.progress->>'cells_failed')::bigint AS cells_failed,
    (c.progress->>'cells_reused')::bigint AS cells_reused,
    (c.progress->>'binaries')::bigint AS binaries,
    (c.progress->>'budget')::bigint AS budget,
    (c.progress->>'trials')::bigint AS trials,
    (c.progress->>'mean_speedup')::real AS mean_speedup,
    (c.progress->>'best_speedup')::real AS best_speedup,
    c.created_at, c.finished_at
FROM campaigns c;

CREATE VIEW report_progress AS
SELECT p.campaign_id AS campaign, p.seconds, p.speedup AS mean_speedup, p.binaries, c.simulated
FROM campaign_progress p JOIN report_campaigns c ON c.campaign = p.campaign_id;

CREATE VIEW report_releases AS
SELECT r.id AS release, r.device_model, r.channel, h.release IS NOT NULL AS current, r.simulated,
    r.parent, r.campaign_id AS campaign, r.note, r.created_at
FROM releases r LEFT JOIN channels h ON h.release = r.id;

CREATE VIEW report_entries AS
SELECT e.release, r.device_model, r.channel, r.current, coalesce(v.simulated, false) AS simulated,
    p.kernel, p.id AS shape, p.label, p.problem, e.cell_id AS cell, c.batch, g.config, e.in_file,
    coalesce(d.origin, 'import') AS origin, d.environment_id AS environment, d.time_us,
    d.default_us, d.shipped_us, d.vendor_us, d.default_us / nullif(d.time_us, 0) AS speedup, d.error
FROM release_entries e JOIN report_releases r USING (release)
    JOIN cells c ON c.id = e.cell_id JOIN problems p ON p.id = c.problem_id
    LEFT JOIN configs g ON g.id = e.config_id LEFT JOIN decisions d ON d.id = e.decision_id
    LEFT JOIN environments v ON v.id = d.environment_id;

CREATE VIEW report_trials AS
SELECT t.task_id AS task, t.ordinal, k.finished_at, j.campaign_id AS campaign, v.device_model,
    v.simulated, t.environment_id AS environment, a.host, p.kernel, p.id AS shape, p.label,
    t.cell_id AS cell, t.batch,
    CASE WHEN k.calibration THEN 'calibration' WHEN NOT t.final THEN 'explore'
         WHEN t.batch = c.batch THEN 'final' ELSE 'ragged' END AS phase,
    g.config, t.status, t.time_us, t.eager_us, t.error, t.compile_seconds, t.registers,
    t.spill_bytes, t.clock_mhz, t.temperature_c, t.disturbed, t.message, t.samples_us
FROM trials t JOIN cells c ON c.id = t.cell_id JOIN problems p ON p.id = c.problem_id
    LEFT JOIN environments v ON v.id = t.environment_id LEFT JOIN jobs j ON j.id = t.job_id
    LEFT JOIN configs g ON g.id = t.config_id LEFT JOIN tasks k ON k.id = t.task_id
    LEFT JOIN cards a ON a.id = k.card_id;

CREATE VIEW report_cards AS
SELECT a.id AS card, a.host, a.uuid, a.device_model, a.device_name, a.backend, a.driver,
    a.simulated, w.pool,
    CASE WHEN w.state = 'gone' OR a.seen_at < now() - interval '2 minutes' THEN 'offline'
         WHEN w.state = 'draining' AND a.state = 'ready' THEN 'draining' ELSE a.state END AS state,
    a.reason, a.clock_mhz, a.temperature_c, a.power_w, a.throttle, a.trials_per_second, a.seen_at
FROM cards a LEFT JOIN workers w ON w.id = a.worker_id;
