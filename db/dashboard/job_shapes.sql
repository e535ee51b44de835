-- Each shape of each job. Its cells all have the same uses, so only one is read.
SELECT j.campaign_id, s.problem_id,
    (SELECT uses FROM job_cells WHERE job_id = s.job_id AND cell_id = s.cell_id) AS uses
FROM (SELECT w.job_id, c.problem_id, min(c.id) AS cell_id
      FROM job_cells w JOIN cells c ON c.id = w.cell_id GROUP BY 1, 2) s
    JOIN jobs j ON j.id = s.job_id
