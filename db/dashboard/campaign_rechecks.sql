SELECT p.kernel, p.id AS shape, p.label, c.cell, c.batch, c.environment, c.simulated,
    c.recheck->>'verdict' AS verdict, before_us, after_us, after_us / nullif(before_us, 0) AS ratio,
    CASE WHEN c.recheck->>'verdict' <> 'same' THEN c.time_us END AS retuned_us
FROM (SELECT c.*, w.recheck FROM @campaign_cells c JOIN jobs j ON j.campaign_id = :campaign
      JOIN job_cells w ON w.job_id = j.id AND w.cell_id = c.cell WHERE w.recheck IS NOT NULL) c
    JOIN problems p ON p.id = c.shape,
    jsonb_to_record(c.recheck) AS times (before_us real, after_us real)
ORDER BY ratio DESC NULLS FIRST, c.cell
