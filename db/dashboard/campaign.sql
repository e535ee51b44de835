SELECT r.*, c.priority, c.request->'seed' AS seed, c.request->>'strategy' AS strategy,
    coalesce(c.progress->'seconds', '{}') AS seconds,
    (SELECT coalesce(json_agg(json_build_object('model', model, 'tp', tp)), '[]')
     FROM @campaign_models m WHERE campaign_id = c.id) AS models,
    (SELECT coalesce(json_agg(json_build_object('kernel', j.kernel, 'environment', v.details)
                              ORDER BY j.id), '[]')
     FROM jobs j LEFT JOIN environments v ON v.id = j.environment_id
     WHERE j.campaign_id = c.id) AS kernels,
    (SELECT coalesce(json_agg(class ORDER BY trials DESC, status), '[]')
     FROM (SELECT status, count(*) AS configs, sum(trials) AS trials FROM @failed_configs f
           GROUP BY 1) class) AS failures,
    CASE r.mode WHEN 'recheck' THEN (SELECT count(*) FROM jobs j JOIN job_cells w ON w.job_id = j.id
        WHERE j.campaign_id = c.id AND w.recheck->>'verdict' <> 'same') END AS regressions,
    c.request ? 'dry_run' AS dry_run, c.request->>'by' AS actor
FROM report_campaigns r JOIN campaigns c ON c.id = r.campaign
WHERE c.id = :campaign
