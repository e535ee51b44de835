SELECT *, after_us / nullif(before_us, 0) AS ratio FROM report_regressions
WHERE (:device IS NULL OR device_model = :device) AND (:channel IS NULL OR channel = :channel)
ORDER BY ratio DESC NULLS FIRST, cell, environment;

-- The earlier time is that of a released decision, which tells what has changed since.
SELECT cell_models(page.cell) AS models,
    (SELECT stack_change(stack_of(old.details, a.notes), stack_of(new.details, b.notes))
        FROM decisions a JOIN environments old ON old.id = a.environment_id
            JOIN environments new ON new.id = page.environment
            LEFT JOIN jobs j ON j.campaign_id = page.campaign AND j.kernel = page.kernel
            LEFT JOIN decisions b ON b.job_id = j.id AND b.cell_id = page.cell
        WHERE a.id IN (SELECT decision_id FROM entry_spans WHERE cell_id = page.cell)
            AND old.device_model = page.device_model
        ORDER BY abs(a.time_us - page.before_us), a.id DESC LIMIT 1) AS environment_change
