SELECT g.config, t.time_us, t.trials,
    (SELECT simulated FROM environments WHERE id = :environment) AS simulated
FROM @config_times t JOIN configs g ON g.id = t.config_id ORDER BY t.time_us, g.id
