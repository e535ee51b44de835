WITH wanted AS MATERIALIZED @wanted_shapes
SELECT r.*, (SELECT name FROM campaigns WHERE id = r.campaign) AS campaign_name,
    (SELECT count(*) FROM wanted) AS shapes,
    (SELECT count(DISTINCT file_id) FROM release_files
     WHERE release = r.release AND problem_id IN (SELECT id FROM wanted)) AS files,
    totals.*,
    (SELECT coalesce(json_agg(DISTINCT kernel), '[]') FROM wanted) AS kernels,
    (SELECT coalesce(json_agg(DISTINCT model), '[]') FROM @campaign_models m
     WHERE m.device_model = r.device_model AND m.channel = r.channel
         AND m.created_at <= r.created_at) AS models
FROM report_releases r, (
    SELECT count(*) FILTER (WHERE state <> 'missing') AS entries,
        count(*) FILTER (WHERE state = 'missing') AS missing,
        count(*) FILTER (WHERE state = 'stale') AS stale,
        count(*) FILTER (WHERE state = 'imported') AS imported,
        exp(avg(ln(nullif(speedup, 0))))::real AS mean_speedup, max(speedup) AS best_speedup,
        exp(avg(ln(nullif(shipped_us, 0) / nullif(time_us, 0))))::real AS mean_over_shipped,
        count(shipped_us) AS shipped
    FROM @release_cells c WHERE shape IN (SELECT id FROM wanted)) totals
WHERE r.release = :release
