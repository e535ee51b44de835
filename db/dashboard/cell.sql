SELECT page.*, @shape_uses AS uses,
    (SELECT json_agg(json_build_object('cell', id, 'batch', batch) ORDER BY batch)
     FROM cells WHERE problem_id = page.shape) AS siblings,
    (SELECT coalesce(json_agg(json_build_object(
         'environment', v.id, 'device_model', v.device_model, 'simulated', v.simulated,
         'driver', v.details->'driver', 'toolchain', v.details->'toolchain',
         'timing', v.details->'timing', 'source_hash', v.source_hash, 'trials', t.trials,
         'statuses', t.statuses) ORDER BY v.seen_at DESC, v.id DESC), '[]')
     FROM (SELECT environment_id, count(*) AS trials, json_agg(DISTINCT status) AS statuses
           FROM trials WHERE cell_id = page.cell GROUP BY 1) t
         JOIN environments v ON v.id = t.environment_id) AS environments
FROM (SELECT c.id AS cell, c.batch, p.id AS shape, p.kernel, p.label, p.problem
      FROM cells c JOIN problems p ON p.id = c.problem_id WHERE c.id = :cell) page
