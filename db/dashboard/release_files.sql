SELECT problem_id AS shape, name, content, count(*) OVER (PARTITION BY name) > 1 AS contested
FROM release_files
WHERE release = :release AND (:shape IS NULL OR problem_id = :shape::bigint)
    AND problem_id IN (SELECT id FROM @wanted_shapes w)
ORDER BY name, problem_id
