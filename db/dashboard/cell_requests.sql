-- The jobs that asked for the cell `c` on the release's device and channel.
SELECT w.job_id, w.failure
FROM job_cells w JOIN jobs j ON j.id = w.job_id JOIN campaigns n ON n.id = j.campaign_id
    JOIN releases r USING (device_model, channel)
WHERE w.cell_id = c.id AND r.id = :release
