-- A config that is wrong on any cell cannot win on this one, however fast it ran here.
SELECT DISTINCT w.job_id, f.config_id
FROM job_cells w JOIN wrong_configs f USING (job_id)
WHERE w.cell_id = :cell
