SELECT id AS shape, kernel, label, problem FROM problems
WHERE id IN (SELECT c.problem_id FROM jobs j JOIN job_cells w ON w.job_id = j.id
             JOIN cells c ON c.id = w.cell_id WHERE j.campaign_id = :campaign)
ORDER BY kernel, problem->'E', problem->'N', problem->'K', id;

SELECT (array_agg(uses))[1] AS uses, coalesce(bool_or(simulated), false) AS simulated,
    json_agg(@heatmap_cell ORDER BY batch) AS cells
FROM @campaign_cells c WHERE shape = page.shape
