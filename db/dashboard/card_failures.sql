SELECT task_id AS task, ordinal FROM @card_tasks k JOIN trials t ON t.task_id = k.id
WHERE k.failures > 0 AND status NOT IN ('ok', 'skipped') AND config_id IS NOT NULL
ORDER BY task DESC, ordinal;

SELECT * FROM @trial t
