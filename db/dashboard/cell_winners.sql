-- Newest first. An import is listed for each cell that its file serves.
WITH served AS (
    SELECT c.id FROM cells own JOIN problems q ON q.id = own.problem_id
        JOIN problems p ON p.kernel = q.kernel AND q.problem @> p.problem
        JOIN cells c ON c.problem_id = p.id AND c.batch = own.batch
    WHERE own.id = :cell),
winners AS (
    SELECT d.created_at, d.id AS decision, d.config_id, v.device_model,
        array(SELECT release FROM release_entries WHERE cell_id = d.cell_id AND decision_id = d.id
              ORDER BY 1) AS releases
    FROM decisions d JOIN environments v ON v.id = d.environment_id WHERE d.cell_id = :cell
    UNION ALL
    SELECT min(r.created_at), NULL, e.config_id, r.device_model, array_agg(r.id ORDER BY r.id)
    FROM release_entries e JOIN releases r ON r.id = e.release
    WHERE e.decision_id IS NULL AND e.cell_id IN (TABLE served) GROUP BY 3, 4)
SELECT w.created_at, to_jsonb(w.releases) AS releases,
    EXISTS (SELECT FROM channels WHERE release = ANY (w.releases)) AS current,
    j.campaign_id AS campaign, w.device_model, coalesce(v.simulated, false) AS simulated,
    d.environment_id AS environment, v.details->>'driver' AS driver,
    v.details->'toolchain' AS toolchain, coalesce(d.origin, 'import') AS origin, g.config,
    d.default_us / nullif(d.time_us, 0) AS speedup, d.time_us, d.low_us, d.high_us, d.eager_us,
    d.default_us, d.shipped_us, d.vendor_us, d.error, d.stock_us, d.served_us,
    CASE WHEN d.id IS NULL THEN imported_time(w.releases[1], :cell::bigint::integer, w.config_id) END
        AS imported
FROM winners w JOIN configs g ON g.id = w.config_id LEFT JOIN decisions d ON d.id = w.decision
    LEFT JOIN jobs j ON j.id = d.job_id LEFT JOIN environments v ON v.id = d.environment_id
WHERE :device IS NULL OR w.device_model = :device
ORDER BY w.created_at DESC, w.decision DESC
