-- The samples of each metric in coordinator/dashboard/metrics.c.
WITH campaign AS (SELECT * FROM report_campaigns), card AS (SELECT * FROM report_cards)
SELECT 'campaigns' AS metric, json_build_object('state', state) AS labels,
    count(campaign)::double precision AS value
FROM unnest(ARRAY['running', 'paused', 'done', 'partial', 'cancelled', 'failed']) state
    LEFT JOIN campaign USING (state)
GROUP BY state
UNION ALL
SELECT metric, json_build_object('campaign', campaign::text, 'name', name,
    'simulated', simulated::text), value
FROM campaign, LATERAL (VALUES ('campaign_progress_ratio', fraction),
    ('campaign_remaining_seconds', seconds_left), ('campaign_speedup_ratio', mean_speedup),
    ('campaign_blocked', (message IS NOT NULL)::integer)) AS sample (metric, value)
WHERE state = 'running' AND value IS NOT NULL
UNION ALL
SELECT 'trials_total', '{}', coalesce(sum(trials), 0) FROM campaign
UNION ALL
SELECT 'trial_failures_total', json_build_object('class', key), sum(value::bigint)
FROM campaigns, jsonb_each_text(progress->'failures') WHERE key <> 'skipped' GROUP BY key
UNION ALL
SELECT 'cards', json_build_object('state', state), count(card)
FROM unnest(ARRAY['ready', 'waiting', 'draining', 'slow', 'quarantined', 'offline']) state
    FULL JOIN card USING (state)
GROUP BY state
UNION ALL
SELECT metric, json_build_object('host', host, 'card', uuid, 'device', device_model,
    'simulated', simulated::text), value
FROM card, LATERAL (VALUES ('card_quarantined', (state = 'quarantined')::integer),
    ('card_clock_hertz', clock_mhz * 1e6), ('card_temperature_celsius', temperature_c),
    ('card_power_watts', power_w), ('card_trials_per_second', trials_per_second))
    AS sample (metric, value)
WHERE state <> 'offline' AND value IS NOT NULL
UNION ALL
SELECT 'current_release', json_build_object('device', device_model, 'channel', channel,
    'simulated', simulated::text), release
FROM report_releases WHERE current
UNION ALL
SELECT 'regressions', json_build_object('device', device_model, 'channel', channel,
    'verdict', verdict), count(DISTINCT cell)
FROM channels CROSS JOIN unnest(ARRAY['slower', 'invalid']) verdict
    LEFT JOIN report_regressions USING (device_model, channel, verdict)
GROUP BY device_model, channel, verdict
