SELECT id AS shape, kernel, label, problem FROM @wanted_shapes w
ORDER BY kernel, problem->'E', problem->'N', problem->'K', id;

SELECT @shape_uses AS uses, coalesce(bool_or(simulated), false) AS simulated,
    (SELECT name FROM release_files WHERE release = :release AND problem_id = page.shape) AS file,
    json_agg(@heatmap_cell ORDER BY batch) AS cells
FROM @release_cells c WHERE shape = page.shape
