-- A file of several problems is listed under the first that is wanted.
SELECT shape, name, content, count(*) OVER (PARTITION BY name) > 1 AS contested
FROM (SELECT file_id AS id, min(problem_id) AS shape FROM release_files
      WHERE release = :release AND (:shape IS NULL OR problem_id = :shape::bigint)
          AND problem_id IN (SELECT id FROM @wanted_shapes w)
      GROUP BY 1) wanted JOIN files USING (id)
ORDER BY name, shape
