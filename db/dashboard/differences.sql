-- The cells in which two releases differ. `ratio` is the new time over the old.
SELECT coalesce(new_cell, old_cell) AS cell, old_config, new_config,
    CASE WHEN new_config IS NULL OR was_in_file AND NOT in_file THEN 'removed'
         WHEN old_config IS NULL OR in_file AND NOT was_in_file THEN 'added'
         ELSE time_verdict(a, b) END AS verdict,
    b.time_us / nullif(a.time_us, 0) AS ratio, a.time_us AS before_us, b.time_us AS after_us,
    a.environment_id = b.environment_id AS comparable,
    a.environment_id AS before_environment, b.environment_id AS after_environment,
    old_decision, new_decision
FROM release_changes(:from::bigint, :to::bigint) LEFT JOIN decisions a ON a.id = old_decision
    LEFT JOIN decisions b ON b.id = new_decision
