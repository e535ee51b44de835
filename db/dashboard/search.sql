-- Each word must occur in a thing's name, or in the name of something that it belongs to.
WITH tuned AS (
    SELECT s.problem_id, string_agg(DISTINCT s.device_model, ', ') AS devices,
        string_agg(DISTINCT layer->>'model', ', ') AS models,
        string_agg(DISTINCT layer->>'layer', ' ') AS layers
    FROM (SELECT problem_id, device_model, uses
          FROM @job_shapes s JOIN campaigns c ON c.id = s.campaign_id
          UNION SELECT problem_id, device_model, NULL
          FROM channels JOIN release_files USING (release)) s
        LEFT JOIN LATERAL jsonb_array_elements(s.uses) layer ON true
    GROUP BY 1),
devices AS (
    SELECT device_model, string_agg(DISTINCT device_name, ', ') AS names,
        bool_or(simulated) AS simulated
    FROM (SELECT device_model, device_name, simulated FROM environments
          UNION SELECT device_model, device_name, simulated FROM cards
          UNION SELECT device_model, NULL, simulated FROM releases) known GROUP BY 1),
things (rank, kind, id, name, detail, simulated, more) AS (
    SELECT 1, 'model', NULL::integer, model, string_agg(DISTINCT m.device_model, ', '),
        bool_or(c.simulated), NULL
    FROM @campaign_models m JOIN report_campaigns c ON c.campaign = m.campaign_id GROUP BY model
    UNION ALL
    SELECT 2, 'device', NULL, device_model, nullif(names, device_model), simulated, NULL
    FROM devices
    UNION ALL
    SELECT 3, 'kernel', NULL, kernel, NULL, false, NULL FROM problems GROUP BY kernel
    UNION ALL
    SELECT 4, 'shape', p.id, p.label, concat_ws(' · ', p.kernel, t.models, t.devices), false,
        concat_ws(' ', (p.problem->>'N') || 'x' || (p.problem->>'K'), t.layers)
    FROM problems p LEFT JOIN tuned t ON t.problem_id = p.id
    UNION ALL
    SELECT 5, 'campaign', campaign, name, device_model, simulated, NULL FROM report_campaigns)
SELECT kind, id, name, detail, simulated FROM things
WHERE (:kind IS NULL OR kind = :kind) AND NOT EXISTS (
    SELECT FROM regexp_split_to_table(lower(:q), '[\s,]+') word
    WHERE strpos(lower(concat_ws(' ', name, detail, more)), word) = 0)
ORDER BY rank,
    (SELECT ARRAY[problem->'E', problem->'N', problem->'K'] FROM problems p
     WHERE kind = 'shape' AND p.id = things.id),
    name, id DESC
