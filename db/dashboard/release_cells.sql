-- Every cell, as a release has it. The argument "stale" gives the reason for each environment.
SELECT c.problem_id AS shape, c.id AS cell, c.batch,
    CASE WHEN e.cell_id IS NULL THEN 'missing' WHEN d.id IS NULL THEN 'imported'
         WHEN NOT e.in_file OR :stale::jsonb ? d.environment_id::text THEN 'stale'
         ELSE 'tuned' END AS state,
    CASE WHEN e.cell_id IS NULL
             THEN (SELECT failure FROM @cell_requests q ORDER BY job_id DESC LIMIT 1)
         WHEN NOT e.in_file THEN 'tuned for another kernel source, and left out of the file'
         ELSE :stale::jsonb ->> d.environment_id::text END AS note,
    d.environment_id AS environment, v.simulated, g.config, d.origin,
    d.default_us / nullif(d.time_us, 0) AS speedup, d.time_us, d.low_us, d.high_us, d.default_us,
    d.shipped_us, d.vendor_us, d.vendor_note, d.error, d.stock_us, d.served_us
FROM cells c LEFT JOIN release_entries e ON e.cell_id = c.id AND e.release = :release
    LEFT JOIN decisions d ON d.id = e.decision_id LEFT JOIN configs g ON g.id = e.config_id
    LEFT JOIN environments v ON v.id = d.environment_id
-- A file does not miss a batch size that was only ever wanted elsewhere.
WHERE e.cell_id IS NOT NULL OR (SELECT true FROM @cell_requests q LIMIT 1)
    OR NOT EXISTS (SELECT FROM release_files WHERE release = :release AND problem_id = c.problem_id)
