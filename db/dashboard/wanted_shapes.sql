-- What a release holds or its campaigns asked for. With a model: what that model needs, as tuned
-- on this device if it ever was, and the imported files that serve it.
WITH place AS (SELECT * FROM releases WHERE id = :release),
of_model AS (
    SELECT m.campaign_id, m.device_model = place.device_model AS here
    FROM @campaign_models m, place WHERE m.model = :model),
needed AS (
    SELECT p.* FROM problems p WHERE p.id IN (
        SELECT problem_id FROM @job_shapes s
        WHERE campaign_id IN (SELECT campaign_id FROM of_model
                              WHERE here OR NOT EXISTS (SELECT FROM of_model WHERE here))
            AND uses @> jsonb_build_array(jsonb_strip_nulls(
                jsonb_build_object('model', :model::text, 'tp', :tp::bigint))))),
held AS (
    SELECT p.* FROM release_files f JOIN problems p ON p.id = f.problem_id
    WHERE f.release = :release)
SELECT id, kernel, label, problem FROM problems
WHERE (:kernel IS NULL OR kernel = :kernel) AND id IN (
    SELECT id FROM held WHERE :model IS NULL
    UNION
    SELECT c.problem_id
    FROM place JOIN campaigns n USING (device_model, channel) JOIN jobs j ON j.campaign_id = n.id
        JOIN job_cells w ON w.job_id = j.id JOIN cells c ON c.id = w.cell_id
    WHERE :model IS NULL AND w.failure IS NOT NULL AND n.created_at <= place.created_at
    UNION
    SELECT id FROM needed WHERE :model IS NOT NULL
    UNION
    SELECT held.id FROM held JOIN needed
        ON needed.kernel = held.kernel AND needed.problem->'N' = held.problem->'N'
    WHERE :model IS NOT NULL AND needed.problem @> held.problem)
