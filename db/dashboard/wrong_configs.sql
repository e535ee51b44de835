-- A config that is wrong on any cell cannot win on this one, however fast it ran here.
SELECT DISTINCT w.job_id, f.config_id
FROM job_cells w JOIN trials f ON f.job_id = w.job_id AND f.status = 'wrong'
WHERE w.cell_id = :cell AND f.config_id IS NOT NULL
