-- A made-up history of 5 million trials for dashboard_latency.py.
--
-- 40 models have 12 shapes of 18 batch sizes each. Each is tuned on one device, then on a second,
-- then on the first again with a new driver: 120 campaigns of 140 configs. One more tries 5,400
-- configs on every cell of a model. Each campaign ends in a release, of up to 8,640 entries.
BEGIN;
SELECT setseed(0);

INSERT INTO kernels VALUES ('hash', 'vllm-fp8-gemm', true, '{}');
INSERT INTO problems (kernel, problem)
SELECT 'vllm-fp8-gemm', jsonb_build_object('N', 128 * (1 + n / 8), 'K', 1024 * (1 + n % 8),
    'block_n', 128, 'block_k', 128, 'dtype', 'bfloat16')
FROM generate_series(0, 479) n;
INSERT INTO cells (problem_id, batch)
SELECT id, batch FROM problems,
    unnest('{1,2,4,8,16,24,32,48,64,96,128,256,512,1024,1536,2048,3072,4096}'::integer[]) batch
ORDER BY 1, 2;
INSERT INTO configs (config)
SELECT jsonb_build_object('BLOCK_SIZE_M', 16 << m, 'BLOCK_SIZE_N', 16 << n, 'BLOCK_SIZE_K', 32 << k,
    'GROUP_SIZE_M', 1 << 2 * g, 'num_warps', 2 << w, 'num_stages', 1 + s)
FROM generate_series(0, 4) m, generate_series(0, 4) n, generate_series(0, 2) k,
    generate_series(0, 3) g, generate_series(0, 2) w, generate_series(0, 5) s;

INSERT INTO environments (fingerprint, kernel, backend, device_model, device_name, source_hash,
    simulated, details, seen_at)
SELECT n, 'vllm-fp8-gemm', 'xpu', device, device, 'source', true,
    jsonb_build_object('driver', driver, 'toolchain', '{"triton": "3.6.0"}'::jsonb),
    now() + n * interval '1 second'
FROM (VALUES (1, 'Card A', '1'), (2, 'Card B', '1'), (3, 'Card A', '2')) v (n, device, driver);
INSERT INTO workers (id, host, key_name, compile_slots, state)
SELECT n, 'host' || n, 'key', 32, 'active' FROM generate_series(0, 15) n;
INSERT INTO cards (host, uuid, worker_id, backend, device_model, device_name, simulated, state,
    clock_mhz, temperature_c, power_w, trials_per_second, seen_at)
SELECT 'host' || n / 4, md5(n::text), n / 4, 'xpu', 'Card A', 'Card A', true, 'ready', 2400,
    50 + n % 20, 180, 300, now() + interval '1 year'
FROM generate_series(0, 63) n;

CREATE TEMPORARY TABLE plan AS
SELECT n + 1 AS id, n % 40 AS model, least(n / 40 + 1, 3) AS environment,
    CASE n / 40 WHEN 1 THEN 'Card B' ELSE 'Card A' END AS device,
    CASE n WHEN 120 THEN 5400 ELSE 140 END AS configs, now() - (121 - n) * interval '1 day' AS day
FROM generate_series(0, 120) n;

INSERT INTO campaigns (name, request_hash, request, state, channel, device_model, progress, release,
    created_at, finished_at)
SELECT 'model-' || model || ' tp1', id,
    jsonb_build_object('seed', 0, 'models',
        jsonb_build_array(jsonb_build_object('name', 'model-' || model, 'tp', 1))),
    'done', 'main', device,
    jsonb_build_object('phase', 'finished', 'cells', 216, 'cells_done', 216, 'binaries', configs,
        'budget', configs, 'trials', 216 * (configs + 10), 'mean_speedup', 1.5, 'elapsed', 300,
        'failures', jsonb_build_object('compile_error', 18 * configs),
        'seconds', '{"timing": 200, "check": 40}'::jsonb),
    id, day, day
FROM plan ORDER BY id;
INSERT INTO campaign_progress
SELECT id, 1.5 * n, 1 + n / 400.0, n FROM plan, generate_series(1, 200) n;
INSERT INTO jobs (campaign_id, kernel, kernel_hash, settings_hash, environment_id)
SELECT id, 'vllm-fp8-gemm', 'hash', '', environment FROM plan ORDER BY id;
INSERT INTO job_cells (job_id, cell_id, uses)
SELECT plan.id, c.id, jsonb_build_array(jsonb_build_object('model', 'model-' || model, 'tp', 1,
    'layer', 'layer' || c.problem_id % 12, 'count', 32))
FROM plan JOIN cells c ON (c.problem_id - 1) / 12 = model ORDER BY 1, 2;

-- An explore task is one config on 72 cells, and a final is ten trials of one cell.
CREATE TEMPORARY VIEW explore AS
SELECT plan.*, id * 100000 + 3 * n + series AS task, series, 1 + (37 * n + id) % 5400 AS config
FROM plan, generate_series(0, configs - 1) n, generate_series(0, 2) series;
CREATE TEMPORARY VIEW finals AS
SELECT plan.*, id * 100000 + 90000 + n AS task, 216 * model + n + 1 AS cell
FROM plan, generate_series(0, 215) n;
INSERT INTO tasks (id, job_id, card_id, final, state, leased_at, finished_at)
SELECT task, id, 1 + task % 64, false, 'done', day, day FROM explore
UNION ALL SELECT task, id, 1 + task % 64, true, 'done', day, day FROM finals;

INSERT INTO trials (task_id, ordinal, job_id, environment_id, cell_id, config_id, batch, time_us,
    error, compile_seconds, registers, spill_bytes, local_bytes, clock_mhz, temperature_c, power_w,
    other_processes, final, status, message, samples_us)
SELECT task, ordinal, job, environment, cell, config, batches[1 + (cell - 1) % 18],
    CASE WHEN status = 'ok' THEN us END, CASE WHEN final THEN 0.002 END, 0.6, 128, 0, 32768, 2400,
    60, 180, 0, final, status, CASE WHEN status <> 'ok' THEN repeat('compiler text ', 14) END,
    CASE WHEN status = 'ok' THEN array_fill(us, ARRAY[CASE WHEN final THEN 9 ELSE 3 END]) END
FROM (SELECT task, n, id, environment, 216 * model + 72 * series + n + 1, config, false,
          CASE WHEN config % 97 = 0 THEN 'wrong' WHEN config % 13 = 0 THEN 'compile_error'
               ELSE 'ok' END, (10 + config % 50 + random())::real
      FROM explore, generate_series(0, 71) n
      UNION ALL
      SELECT task, n, id, environment, cell, 1 + (37 * n + id) % 5400, true, 'ok',
          (10 + n + random())::real
      FROM finals, generate_series(0, 9) n)
    t (task, ordinal, job, environment, cell, config, final, status, us),
    (SELECT array_agg(batch ORDER BY batch) AS batches FROM cells WHERE problem_id = 1) b;

INSERT INTO decisions (job_id, cell_id, environment_id, task_id, config_id, origin, time_us, low_us,
    high_us, error, default_config_id, default_us, vendor_us, specialisation, created_at)
SELECT id, cell, environment, task, 1 + (cell + id) % 5400, 'search', us, 0.99 * us, 1.01 * us,
    0.002, 1, 20, 11, '', day
FROM (SELECT *, 10 + 2 * random() AS us FROM finals ORDER BY task) f;

INSERT INTO releases (id, line, device_model, channel, parent, campaign_id, simulated, created_at)
SELECT id, min(id) OVER (PARTITION BY device), device, 'main',
    lag(id) OVER (PARTITION BY device ORDER BY id), id, true, day FROM plan;
INSERT INTO channels SELECT device, 'main', max(id) FROM plan GROUP BY 1;
INSERT INTO channel_changes (device_model, channel, release, action, changed_at)
SELECT device, 'main', id, 'publish', day FROM plan ORDER BY id;
CREATE TEMPORARY TABLE spans AS
SELECT id, model, line, lead(id, 1, no_end()) OVER (PARTITION BY device, model ORDER BY id) AS until
FROM plan JOIN releases USING (id);
INSERT INTO entry_spans (cell_id, line, since, until, config_id, decision_id)
SELECT cell_id, line, s.id, until, config_id, d.id FROM spans s JOIN decisions d ON d.job_id = s.id;
INSERT INTO files
SELECT 12 * id + n, 'tunefleet', 'card', 'file' || 12 * model + n || '.json',
    (SELECT jsonb_pretty(jsonb_object_agg(id, config)) FROM configs WHERE id <= 18)
FROM spans, generate_series(1, 12) n;
INSERT INTO file_spans
SELECT 12 * model + n, line, id, until, 12 * id + n FROM spans, generate_series(1, 12) n;
UPDATE releases r SET files = (SELECT count(*) FROM release_files WHERE release = r.id),
    (entries, measured) = (SELECT count(*), count(*) FROM release_entries WHERE release = r.id);

-- Every tenth task also stands for a calibration, and the last recheck found every cell slower.
UPDATE tasks k SET (trials, failures, clock_mhz, temperature_c, pace_us) =
    (SELECT * FROM task_sums(k.id, false));
UPDATE tasks SET pace_us = 20 + random() WHERE id % 10 = 0;
UPDATE job_cells SET recheck = '{"verdict": "slower", "before_us": 10, "after_us": 13}'
WHERE job_id BETWEEN 81 AND 120;
INSERT INTO regressions
SELECT 'Card A', 'main', cell_id, 3, job_id, job_id FROM job_cells WHERE recheck IS NOT NULL;
COMMIT;
