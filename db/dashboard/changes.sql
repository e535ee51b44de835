SELECT * FROM @differences d
WHERE :verdict IS NULL OR verdict = :verdict
ORDER BY
    array_position(ARRAY['slower', 'removed', 'faster', 'added', 'unmeasured', 'same'], verdict),
    comparable DESC, abs(ln(nullif(ratio, 0))) DESC, cell;

SELECT p.kernel, p.id AS shape, p.label, c.batch,
    (SELECT config FROM configs WHERE id = page.old_config) AS before_config,
    (SELECT config FROM configs WHERE id = page.new_config) AS after_config,
    (SELECT environment_change(a, b) FROM decisions a, decisions b
        WHERE a.id = page.old_decision AND b.id = page.new_decision) AS environment_change,
    cell_models(c.id) AS models,
    EXISTS (SELECT FROM environments
            WHERE simulated AND id IN (page.before_environment, page.after_environment))
        AS simulated
FROM cells c JOIN problems p ON p.id = c.problem_id WHERE c.id = page.cell
