#include "db/releases.h"

#include "db/query.h"

json_t *db_releases(struct db *db, int64_t number, struct error *error) {
    return db_rows(
        db,
        SQL("SELECT r.id AS release, EXISTS (SELECT FROM channels WHERE release = r.id) AS current,"
            "  r.device_model, r.channel, r.parent, r.campaign_id AS campaign, r.note, r.simulated,"
            "  r.created_at, (SELECT count(*) FROM release_files WHERE release = r.id) AS files,"
            "  e.entries, e.measured,"
            "  (SELECT coalesce(json_agg(json_build_object('action', action, 'at',"
            "     to_char(changed_at, 'YYYY-MM-DD\"T\"HH24:MI:SS\"Z\"')) ORDER BY id), '[]')"
            "   FROM channel_changes WHERE release = r.id) AS made_current "
            "FROM releases r, LATERAL (SELECT count(*) AS entries, count(decision_id) AS measured"
            "  FROM release_entries WHERE release = r.id) e "
            "WHERE $1 IN (0, r.id) ORDER BY r.id",
            sql_int(number)),
        error);
}

json_t *db_channels(struct db *db, struct error *error) {
    return db_rows(db, SQL("SELECT device_model, channel, release FROM channels ORDER BY 1, 2"),
                   error);
}

json_t *db_devices(struct db *db, struct error *error) {
    return db_rows(db,
                   SQL("SELECT device_model, jsonb_agg(device_name) AS names,"
                       "  device_model IN (SELECT device_model FROM environments) AS tuned FROM ("
                       "  SELECT device_model, device_name FROM environments"
                       "  UNION SELECT device_model, device_name FROM cards"
                       "  UNION SELECT device_model, device_model FROM channels) known "
                       "GROUP BY 1 ORDER BY 1"),
                   error);
}

json_t *db_origin(struct db *db, struct error *error) {
    return db_value(db, SQL("SELECT min(id) FROM origin"), error);
}

json_t *db_release_files(struct db *db, int64_t release, struct error *error) {
    return db_rows(db,
                   SQL("SELECT f.problem_id, p.kernel, p.problem, f.name, f.content "
                       "FROM release_files f JOIN problems p ON p.id = f.problem_id "
                       "WHERE f.release = $1 ORDER BY p.kernel, p.id",
                       sql_int(release)),
                   error);
}

static void remove_nulls(json_t *row) {
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (row, next, key, value) {
        if (json_is_null(value))
            json_object_del(row, key);
    }
}

json_t *db_release_entries(struct db *db, int64_t release, struct error *error) {
    json_t *rows = db_rows(
        db,
        SQL("WITH failed AS MATERIALIZED (SELECT * FROM trials WHERE status = 'wrong' AND final),"
            "wrong AS MATERIALIZED (SELECT t.cell_id, t.config_id,"
            "    max(j.campaign_id) AS campaign"
            "  FROM failed t JOIN release_entries e ON e.release = $1 AND e.cell_id = t.cell_id"
            "      AND e.config_id = t.config_id"
            "    JOIN jobs j ON j.id = t.job_id JOIN campaigns c ON c.id = j.campaign_id"
            "    JOIN environments v ON v.id = t.environment_id JOIN releases r ON r.id = $1"
            "  WHERE c.channel = r.channel"
            "    AND v.device_model = r.device_model AND (r.simulated OR NOT v.simulated)"
            /* Where every config is wrong, the card or the reference is at fault. */
            "    AND EXISTS (SELECT FROM trials WHERE task_id = t.task_id AND status = 'ok'"
            "      AND config_id <> t.config_id)"
            "    AND NOT EXISTS (SELECT FROM decisions WHERE cell_id = t.cell_id"
            "      AND config_id = t.config_id AND task_id > t.task_id AND environment_id IN ("
            "        SELECT id FROM environments WHERE device_model = v.device_model))"
            "  GROUP BY 1, 2) "
            "SELECT w.campaign AS wrong_in, c.problem_id::text, c.id AS cell, c.batch, g.config, "
            "e.in_file,"
            "  d.id IS NOT NULL AS measured, d.id AS decision, j.campaign_id AS campaign,"
            "  d.task_id AS task, d.environment_id AS environment, j.kernel_hash, d.origin,"
            "  d.time_us, d.low_us, d.high_us, d.error, d.eager_us, dg.config AS default_config,"
            "  d.default_us, d.default_eager_us, d.shipped_us, d.current_us, d.vendor_us,"
            "  d.vendor_note, d.ragged_batch, d.specialisation, d.binaries, d.notes, d.complete "
            "FROM release_entries e JOIN cells c ON c.id = e.cell_id"
            "  JOIN configs g ON g.id = e.config_id LEFT JOIN decisions d ON d.id = e.decision_id"
            "  LEFT JOIN jobs j ON j.id = d.job_id"
            "  LEFT JOIN wrong w ON w.cell_id = e.cell_id"
            "  LEFT JOIN configs dg ON dg.id = d.default_config_id "
            "WHERE e.release = $1 ORDER BY c.batch",
            sql_int(release)),
        error);
    json_t *entries = rows ? json_object() : NULL, *row;
    size_t i;
    json_array_foreach (rows, i, row) {
        const char *problem = json_string_value(json_object_get(row, "problem_id"));
        if (!json_object_get(entries, problem))
            json_object_set_new(entries, problem, json_array());
        json_array_append(json_object_get(entries, problem), row);
        json_object_del(row, "problem_id");
        remove_nulls(row);
    }
    json_decref(rows);
    return entries;
}

json_t *db_release_environments(struct db *db, int64_t release, struct error *error) {
    return db_value(
        db,
        SQL("SELECT coalesce(jsonb_object_agg(v.id, v.details || jsonb_build_object("
            "  'backend', v.backend, 'device_name', v.device_name, 'source_hash', v.source_hash,"
            "  'simulated', v.simulated, 'fingerprint', v.fingerprint,"
            "  'superseded_by', CASE WHEN latest.id <> v.id THEN latest.details END)), '{}') "
            "FROM environments v LEFT JOIN LATERAL ("
            "  SELECT n.id, n.details FROM jobs j JOIN campaigns c ON c.id = j.campaign_id"
            "    JOIN environments n ON n.id = j.environment_id"
            "  WHERE n.kernel = v.kernel AND n.device_model = v.device_model"
            "    AND n.simulated = v.simulated"
            "    AND c.channel = (SELECT channel FROM releases WHERE id = $1)"
            "  ORDER BY n.seen_at DESC, j.id DESC LIMIT 1) latest ON true "
            "WHERE v.id = ANY (ARRAY(SELECT DISTINCT d.environment_id FROM release_entries e"
            "  JOIN decisions d ON d.id = e.decision_id WHERE e.release = $1))",
            sql_int(release)),
        error);
}

json_t *db_release_models(struct db *db, int64_t release, struct error *error) {
    return db_column(
        db,
        SQL("WITH RECURSIVE line AS (SELECT id, parent FROM releases WHERE id = $1"
            "  UNION ALL SELECT r.id, r.parent FROM releases r JOIN line ON r.id = line.parent),"
            "latest AS (SELECT DISTINCT ON (m->'name', m->'tp', m->'ep') m AS model, c.id"
            "  FROM campaigns c, jsonb_path_query(c.request, '$.models[*] ? (exists(@.name))') m"
            "  WHERE c.release IN (SELECT id FROM line)"
            "  ORDER BY m->'name', m->'tp', m->'ep', c.id DESC) "
            "SELECT model || jsonb_build_object('layers', (SELECT coalesce(jsonb_agg(DISTINCT"
            "    jsonb_build_object('kernel', p.kernel, 'problem', p.problem, 'layer', u->'layer',"
            "      'count', u->'count')), '[]')"
            "  FROM jobs j JOIN job_cells w ON w.job_id = j.id JOIN cells c ON c.id = w.cell_id"
            "    JOIN problems p ON p.id = c.problem_id, jsonb_path_query(w.uses, '$[*]') u"
            "  WHERE j.campaign_id = latest.id AND u->'model' = model->'name'"
            "    AND u->'tp' = model->'tp')) FROM latest",
            sql_int(release)),
        error);
}

json_t *db_kernel_files(struct db *db, const char *hash, struct error *error) {
    return db_value(db, SQL("SELECT files FROM kernels WHERE hash = $1", sql_text(hash)), error);
}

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
