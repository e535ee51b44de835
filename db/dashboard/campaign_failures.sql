SELECT status, trials, job_id AS job, config_id FROM @failed_configs f
WHERE :status IS NULL OR status = :status
ORDER BY status, trials DESC, job_id, config_id;

SELECT p.kernel, k.built_in, p.id AS shape, p.label, p.problem, t.cell_id AS cell, t.batch,
    g.config, t.environment_id AS environment, v.simulated, c.request->'seed' AS seed, t.message
FROM (SELECT * FROM trials
      WHERE job_id = page.job AND status = page.status AND config_id = page.config_id
          AND status NOT IN ('ok', 'skipped')
      ORDER BY message IS NULL, batch, cell_id LIMIT 1) t
    JOIN jobs j ON j.id = t.job_id JOIN campaigns c ON c.id = j.campaign_id
    JOIN kernels k ON k.hash = j.kernel_hash JOIN environments v ON v.id = t.environment_id
    JOIN cells l ON l.id = t.cell_id JOIN problems p ON p.id = l.problem_id
    JOIN configs g ON g.id = t.config_id
