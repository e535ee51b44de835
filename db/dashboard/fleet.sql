SELECT count(*) AS cards, count(DISTINCT host) AS hosts,
    (SELECT coalesce(json_object_agg(state, cards), '{}')
     FROM (SELECT state, count(*) AS cards FROM report_cards GROUP BY 1) counted) AS states,
    coalesce(sum(trials_per_second) FILTER (WHERE state <> 'offline'), 0) AS trials_per_second,
    max(temperature_c) FILTER (WHERE state <> 'offline') AS hottest_c,
    coalesce(bool_or(simulated AND state <> 'offline'), false) AS simulated
FROM report_cards
