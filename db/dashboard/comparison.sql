WITH changes AS MATERIALIZED (SELECT * FROM @differences d),
side AS (SELECT release, device_model, channel, current, simulated FROM report_releases)
SELECT (SELECT to_json(side) FROM side WHERE release = :from) AS "from",
    (SELECT to_json(side) FROM side WHERE release = :to) AS "to",
    (SELECT coalesce(json_object_agg(verdict, cells), '{}')
     FROM (SELECT verdict, count(*) AS cells FROM changes GROUP BY 1) counted) AS verdicts,
    (SELECT entries FROM releases WHERE id = :to)
        - (SELECT count(new_config) FROM changes) AS unchanged,
    (SELECT count(*) FROM changes WHERE NOT comparable) AS across_environments,
    (SELECT coalesce(json_agg(crossing ORDER BY slower DESC, change), '[]') FROM (
        SELECT (SELECT environment_change(a, b) FROM decisions a, decisions b
                WHERE a.id = sample[1] AND b.id = sample[2]) AS change, cells, slower,
            (SELECT coalesce(jsonb_agg(DISTINCT model), '[]') FROM (
                SELECT DISTINCT ON (problem_id) id FROM cells WHERE id = ANY (hit)) c,
                jsonb_array_elements(cell_models(c.id)) model) AS models
        FROM (SELECT min(ARRAY[old_decision, new_decision]) AS sample, count(*) AS cells,
                count(*) FILTER (WHERE verdict = 'slower') AS slower,
                array_agg(cell) FILTER (WHERE verdict = 'slower') AS hit
            FROM changes WHERE NOT comparable
            GROUP BY before_environment, after_environment) pairs) crossing) AS environment_changes
