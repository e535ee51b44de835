#include "db/history.h"

#include "db/query.h"

json_t *db_find_cells(struct db *db, const json_t *wanted, struct error *error) {
    return db_column(
        db,
        SQL("SELECT DISTINCT c.id "
            "FROM jsonb_to_recordset($1) AS w (kernel text, problem jsonb, batches jsonb)"
            "  JOIN problems p ON p.kernel = w.kernel AND w.problem @> p.problem"
            "  JOIN cells c ON c.problem_id = p.id "
            "WHERE w.batches IS NULL OR w.batches @> to_jsonb(c.batch) ORDER BY 1",
            sql_json(wanted)),
        error);
}

json_t *db_cell_winners(struct db *db, const json_t *cells, const char *device_model,
                        struct error *error) {
    return db_rows(
        db,
        SQL("WITH wanted AS (SELECT jsonb_array_elements_text($1)::integer AS id), winners AS ("
            "  SELECT d.created_at, d.cell_id, d.config_id, v.device_model, j.campaign_id,"
            "    d.environment_id, v.simulated, d.origin, d.time_us, d.default_us, d.vendor_us,"
            "    d.error, (SELECT coalesce(jsonb_agg(release ORDER BY release), '[]')"
            "      FROM release_entries WHERE cell_id = d.cell_id AND decision_id = d.id)"
            "    AS releases"
            "  FROM decisions d JOIN jobs j ON j.id = d.job_id"
            "    JOIN environments v ON v.id = d.environment_id"
            "  WHERE d.cell_id IN (TABLE wanted)"
            "  UNION ALL SELECT min(r.created_at), e.cell_id, e.config_id, r.device_model, NULL,"
            "    NULL, false, 'import', NULL, NULL, NULL, NULL, jsonb_agg(r.id ORDER BY r.id)"
            "  FROM release_entries e JOIN releases r ON r.id = e.release"
            "  WHERE e.decision_id IS NULL AND e.cell_id IN (TABLE wanted) GROUP BY 2, 3, 4) "
            "SELECT w.created_at AS at, p.kernel, p.problem, c.batch, w.device_model,"
            "  w.campaign_id AS campaign, w.environment_id AS environment, w.simulated, w.origin,"
            "  g.config, w.time_us, w.default_us, w.vendor_us, w.error, w.releases "
            "FROM winners w JOIN cells c ON c.id = w.cell_id"
            "  JOIN problems p ON p.id = c.problem_id JOIN configs g ON g.id = w.config_id "
            "WHERE $2 IS NULL OR w.device_model = $2 ORDER BY w.created_at, p.id, c.batch",
            sql_json(cells), sql_text(device_model)),
        error);
}

json_t *db_cell_trials(struct db *db, const json_t *cells, const char *device_model, int64_t limit,
                       struct error *error) {
    return db_rows(
        db,
        SQL("SELECT coalesce(k.finished_at, k.leased_at) AS at, p.kernel, p.problem, t.batch,"
            "  t.device_model, j.campaign_id AS campaign, t.environment_id AS environment,"
            "  t.simulated, t.task_id AS task, a.host, t.final, t.batch <> c.batch AS ragged,"
            "  t.status, g.config, t.time_us,"
            "  t.error, t.disturbed, t.message, to_jsonb(t.samples_us) AS samples_us "
            "FROM (SELECT trials.*, v.device_model, v.simulated FROM trials"
            "    JOIN environments v ON v.id = environment_id"
            "  WHERE cell_id IN (SELECT jsonb_array_elements_text($1)::integer)"
            "    AND ($2 IS NULL OR v.device_model = $2)"
            "  ORDER BY task_id DESC, ordinal DESC LIMIT $3) t"
            "  JOIN cells c ON c.id = t.cell_id JOIN problems p ON p.id = c.problem_id"
            "  JOIN jobs j ON j.id = t.job_id LEFT JOIN tasks k ON k.id = t.task_id"
            "  LEFT JOIN cards a ON a.id = k.card_id LEFT JOIN configs g ON g.id = t.config_id "
            "ORDER BY t.task_id, t.ordinal",
            sql_json(cells), sql_text(device_model), sql_int(limit)),
        error);
}
