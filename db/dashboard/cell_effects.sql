-- Importance is omega squared: the share of the variance of log time that a parameter explains by
-- itself, less what as many random groups would.
WITH by_value AS (
    SELECT p.key, p.value, count(*) AS configs, min(t.time_us) AS best_us,
        percentile_cont(ARRAY[0.25, 0.5, 0.75]) WITHIN GROUP (ORDER BY t.time_us) AS quartiles,
        sum(ln(t.time_us)) AS logs, sum(ln(t.time_us) ^ 2) AS squares
    FROM @config_times t JOIN configs g ON g.id = t.config_id, jsonb_each(g.config) p
    GROUP BY 1, 2),
by_parameter AS (
    SELECT key, count(*) AS groups, sum(configs) AS configs,
        sum(squares) - sum(logs) ^ 2 / sum(configs) AS total,
        sum(squares - logs ^ 2 / configs) AS residual,
        json_agg(json_build_object('value', value, 'configs', configs, 'best_us', best_us,
            'low_us', quartiles[1]::real, 'median_us', quartiles[2]::real,
            'high_us', quartiles[3]::real) ORDER BY value) AS spread
    FROM by_value GROUP BY 1)
SELECT key AS parameter,
    CASE WHEN configs > groups AND groups > 1 AND total > 1e-9 THEN
        greatest(0, (total - residual - (groups - 1) * noise) / (total + noise))::real END
        AS importance,
    spread AS "values", (SELECT simulated FROM environments WHERE id = :environment) AS simulated
FROM by_parameter, LATERAL (SELECT residual / nullif(configs - groups, 0) AS noise) mean
ORDER BY importance DESC NULLS LAST, key
