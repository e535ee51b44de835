SELECT c.problem_id AS shape, c.id AS cell, c.batch,
    CASE WHEN d.id IS NOT NULL THEN 'tuned' WHEN w.failure IS NOT NULL THEN 'failed'
         WHEN n.finished_at IS NULL THEN 'pending' ELSE 'missing' END AS state,
    w.failure AS note, j.environment_id AS environment, v.simulated, g.config, d.origin,
    d.default_us / nullif(d.time_us, 0) AS speedup, d.time_us, d.low_us, d.high_us, d.default_us,
    d.shipped_us, d.vendor_us, d.vendor_note, d.error, w.uses, d.stock_us, d.served_us
FROM campaigns n JOIN jobs j ON j.campaign_id = n.id JOIN job_cells w ON w.job_id = j.id
    JOIN cells c ON c.id = w.cell_id LEFT JOIN environments v ON v.id = j.environment_id
    LEFT JOIN decisions d
        ON d.job_id = j.id AND d.cell_id = c.id AND d.environment_id = j.environment_id
    LEFT JOIN configs g ON g.id = d.config_id
WHERE n.id = :campaign
