SELECT model, jsonb_agg(DISTINCT tp) AS tp, count(DISTINCT campaign_id) AS campaigns,
    coalesce(jsonb_agg(DISTINCT m.device_model) FILTER (WHERE m.device_model IS NOT NULL), '[]')
        AS device_models,
    (array_agg(h.release ORDER BY campaign_id DESC) FILTER (WHERE h.release IS NOT NULL))[1]
        AS release,
    bool_or(c.simulated) AS simulated,
    max(m.created_at) FILTER (WHERE c.mode = 'tune' AND c.state IN ('done', 'partial')) AS tuned_at
FROM @campaign_models m JOIN report_campaigns c ON c.campaign = m.campaign_id
    LEFT JOIN channels h ON h.device_model = m.device_model AND h.channel = m.channel
WHERE :model IS NULL OR model = :model
GROUP BY model ORDER BY model
