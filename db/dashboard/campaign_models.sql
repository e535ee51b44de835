SELECT c.id AS campaign_id, c.device_model, c.channel, c.created_at, m->>'name' AS model,
    m->'tp' AS tp
FROM campaigns c, jsonb_path_query(c.request, '$.models[*]') m
WHERE m->>'name' IS NOT NULL
