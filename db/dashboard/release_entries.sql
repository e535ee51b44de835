SELECT w.kernel, w.label, c.* FROM @wanted_shapes w JOIN @release_cells c ON c.shape = w.id
ORDER BY w.kernel, w.problem->'E', w.problem->'N', w.problem->'K', w.id, c.batch
