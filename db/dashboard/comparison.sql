WITH changes AS MATERIALIZED (SELECT verdict, comparable, new_config FROM @differences d),
side AS (SELECT release, device_model, channel, current, simulated FROM report_releases)
SELECT (SELECT to_json(side) FROM side WHERE release = :from) AS "from",
    (SELECT to_json(side) FROM side WHERE release = :to) AS "to",
    (SELECT coalesce(json_object_agg(verdict, cells), '{}')
     FROM (SELECT verdict, count(*) AS cells FROM changes GROUP BY 1) counted) AS verdicts,
    (SELECT entries FROM releases WHERE id = :to)
        - (SELECT count(new_config) FROM changes) AS unchanged,
    (SELECT count(*) FROM changes WHERE NOT comparable) AS across_environments
