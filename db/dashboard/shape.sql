SELECT page.*, @shape_uses AS uses,
    (SELECT coalesce(json_agg(r ORDER BY current DESC, release DESC), '[]')
     FROM (SELECT release, device_model, channel, current, simulated FROM report_releases
           WHERE release IN (SELECT release FROM release_files WHERE problem_id = page.shape)) r)
        AS releases,
    (SELECT coalesce(json_agg(c ORDER BY campaign DESC), '[]')
     FROM (SELECT campaign, name, device_model, simulated FROM report_campaigns WHERE campaign IN (
           SELECT campaign_id FROM @job_shapes s WHERE problem_id = page.shape)) c) AS campaigns
FROM (SELECT id AS shape, kernel, label, problem FROM problems WHERE id = :shape) page
