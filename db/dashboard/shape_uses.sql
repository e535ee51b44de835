-- The layers that have the shape `page.shape`.
SELECT coalesce(jsonb_agg(DISTINCT layer), '[]')
FROM @job_shapes s, jsonb_array_elements(s.uses) layer
WHERE s.problem_id = page.shape AND layer ? 'model'
