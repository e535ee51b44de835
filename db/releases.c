#include "db/releases.h"

#include "db/rows.h"

#define ROW struct known_device
static const struct row_type DEVICE =
    ROW_TYPE(COLUMN(model), COLUMN(names), COLUMN(tuned), COLUMN(release));
#undef ROW

#define ROW struct changed_cell
static const struct row_type CHANGE =
    ROW_TYPE(COLUMN(old_problem), COLUMN(new_problem), COLUMN(batch), COLUMN(verdict),
             COLUMN(environment_change), COLUMN(models));
#undef ROW

struct release_heading *db_releases(struct db *db, const struct release_heading *like,
                                    struct arena *arena, size_t *count, struct error *error) {
    return db_structs(
        db,
        SQL("SELECT r.id AS release, EXISTS (SELECT FROM channels WHERE release = r.id) AS current,"
            "  r.device_model, r.channel, r.parent, r.campaign_id AS campaign, r.note, r.simulated,"
            "  r.created_at, r.files, r.entries, r.measured,"
            "  (SELECT coalesce(json_agg(json_build_object('change', id, 'action', action,"
            "     'by', actor, 'at',"
            "     to_char(changed_at, 'YYYY-MM-DD\"T\"HH24:MI:SS\"Z\"')) ORDER BY id), '[]')"
            "   FROM channel_changes WHERE release = r.id) AS made_current,"
            "  (SELECT CASE action WHEN 'rollback' THEN changed_at END FROM channel_changes"
            "   WHERE release = r.id ORDER BY id DESC LIMIT 1) AS rolled_back_at "
            "FROM releases r WHERE ($1 IS NULL OR r.id = $1)"
            "  AND ($2 IS NULL OR r.device_model = $2) AND ($3 IS NULL OR r.channel = $3) "
            "ORDER BY r.id",
            sql_id(like->release), sql_text(like->device_model), sql_text(like->channel)),
        &RELEASE_HEADING, arena, count, error);
}

bool db_release_heading(struct db *db, int64_t release, struct arena *arena,
                        struct release_heading *heading, struct error *error) {
    size_t count;
    const struct release_heading *found =
        db_releases(db, &(struct release_heading){release ? release : -1}, arena, &count, error);
    if (!found)
        return false;
    if (!count)
        return error_set(error, ERROR_INPUT,
                         "there is no release %lld; `tunefleet releases` lists them",
                         (long long)release);
    *heading = *found;
    return true;
}

bool db_devices(struct db *db, const char *channel, struct arena *arena,
                struct known_devices *devices, struct error *error) {
    devices->items = db_structs(
        db,
        SQL("SELECT device_model AS model, jsonb_agg(device_name) AS names,"
            "  device_model IN (SELECT device_model FROM environments) AS tuned,"
            "  (SELECT release FROM channels"
            "   WHERE device_model = known.device_model AND channel = $1) AS release "
            "FROM (SELECT device_model, device_name FROM environments"
            "  UNION SELECT device_model, device_name FROM cards"
            "  UNION SELECT device_model, device_model FROM channels) known GROUP BY 1 ORDER BY 1",
            sql_text(channel)),
        &DEVICE, arena, &devices->count, error);
    return devices->items;
}

const char *db_origin(struct db *db, struct arena *arena, struct error *error) {
    return json_string_value(
        arena_json(arena, db_value(db, SQL("SELECT coalesce(min(id), '') FROM origin"), error)));
}

/* The last campaign for each model among those of `condition`. A recheck may be of any part. */
#define LATEST_MODELS(condition, preference)                                                       \
    "SELECT DISTINCT ON (m->'name', m->'tp', m->'ep') m AS model, c.id"                            \
    "  FROM campaigns c, jsonb_path_query(c.request, '$.models[*] ? (exists(@.name))') m"          \
    "  WHERE c.request->>'mode' IS DISTINCT FROM 'recheck' AND " condition                         \
    "  ORDER BY m->'name', m->'tp', m->'ep', " preference "c.id DESC"
#define WITH_LAYERS                                                                                \
    "model || jsonb_build_object('layers', (SELECT coalesce(jsonb_agg(DISTINCT"                    \
    "    jsonb_build_object('kernel', p.kernel, 'problem', p.problem, 'layer', u->'layer',"        \
    "      'count', u->'count')), '[]')"                                                           \
    "  FROM (SELECT DISTINCT c.problem_id, w.uses FROM jobs j JOIN job_cells w ON w.job_id = j.id" \
    "      JOIN cells c ON c.id = w.cell_id WHERE j.campaign_id = latest.id) w"                    \
    "    JOIN problems p ON p.id = w.problem_id, jsonb_path_query(w.uses, '$[*]') u"               \
    "  WHERE u->'model' = model->'name' AND u->'tp' = model->'tp'))"
#define IN_RELEASE "c.release IN (SELECT release_sources($1))"

json_t *db_release_models(struct db *db, int64_t release, struct error *error) {
    static const char statement[] =
        "WITH latest AS (" LATEST_MODELS(IN_RELEASE, "") ") SELECT " WITH_LAYERS " FROM latest";
    return db_column(db, SQL(statement, sql_int(release)), error);
}

json_t *db_known_models(struct db *db, int64_t release, const struct model_page *page,
                        struct error *error) {
    static const char statement[] = "WITH known AS (" LATEST_MODELS(
        "($2 IS NULL OR m->>'name' = $2)"
        " AND ($3 IS NULL OR m->'tp' = to_jsonb($3))",
        "coalesce(" IN_RELEASE
        ", false) DESC, ") ") "
                           "SELECT (SELECT count(*) FROM known) AS total,"
                           "  (SELECT coalesce(jsonb_agg(" WITH_LAYERS "), '[]')"
                           "    FROM (TABLE known LIMIT $4 OFFSET $5) latest) AS items";
    return db_row(db,
                  SQL(statement, sql_int(release), sql_text(page->name), sql_id(page->tp),
                      sql_id(page->limit), sql_int(page->offset)),
                  error);
}

json_t *db_release_find(struct db *db, int64_t release, const json_t *wanted, const char *layouts,
                        struct error *error) {
    return db_column(
        db,
        SQL("WITH wanted AS (SELECT * FROM jsonb_to_recordset($2) AS w (kernel text, problem "
            "jsonb)),"
            "held AS MATERIALIZED (SELECT p.*, f.file_id FROM release_files f"
            "    JOIN problems p ON p.id = f.problem_id"
            "  WHERE f.release = $1 AND ($3 IS NULL OR f.layout = ANY (string_to_array($3, '|')))) "
            "SELECT id FROM held WHERE $2 IS NULL OR file_id IN (SELECT file_id FROM held h"
            "  WHERE ARRAY[h.problem->'N', h.problem->'K', h.problem->'E'] IN ("
            "      SELECT ARRAY[problem->'N', problem->'K', problem->'E'] FROM wanted"
            "      WHERE problem ? 'N')"
            "    OR EXISTS (SELECT FROM wanted w WHERE w.kernel = h.kernel"
            "      AND (w.problem IS NULL OR w.problem @> h.problem OR h.problem @> w.problem)))",
            sql_int(release), sql_json(wanted), sql_text(layouts)),
        error);
}

struct release_shape *db_release_measured(struct db *db, int64_t release, struct arena *arena,
                                          size_t *count, struct error *error) {
    return db_structs(db,
                      SQL("SELECT id AS problem_id, kernel, problem FROM problems WHERE id IN ("
                          "  SELECT problem_id FROM measured_problems WHERE release = $1) "
                          "ORDER BY id",
                          sql_int(release)),
                      &RELEASE_SHAPE, arena, count, error);
}

struct changed_cell *db_release_changes(struct db *db, int64_t from, int64_t to,
                                        struct arena *arena, size_t *count, struct error *error) {
    return db_structs(db,
                      SQL("SELECT a.problem_id AS old_problem, b.problem_id AS new_problem,"
                          "  coalesce(b.batch, a.batch) AS batch, time_verdict(x, y) AS verdict,"
                          "  environment_change(x, y), CASE time_verdict(x, y) WHEN 'slower'"
                          "    THEN cell_models(b.id) END AS models "
                          "FROM release_changes($1, $2) LEFT JOIN cells a ON a.id = old_cell"
                          "  LEFT JOIN cells b ON b.id = new_cell"
                          "  LEFT JOIN decisions x ON x.id = old_decision"
                          "  LEFT JOIN decisions y ON y.id = new_decision"
                          "  JOIN problems p ON p.id = coalesce(b.problem_id, a.problem_id) "
                          "ORDER BY b.id IS NULL, p.kernel, p.id, 3",
                          sql_int(from), sql_int(to)),
                      &CHANGE, arena, count, error);
}
