/* A draft is the newest release of its line, so it holds the spans that have not ended. In the
 * statements that change it, $1 is its number and $2 its line. */
#include "db/drafts.h"

#include "db/rows.h"

#define ROW struct draft_entry
static const struct row_type ENTRY = ROW_TYPE(COLUMN(cell), COLUMN(config), COLUMN(decision));
#undef ROW

#define ROW struct draft_import
static const struct row_type IMPORT = ROW_TYPE(COLUMN(problem_id), COLUMN(batch), COLUMN(config));
#undef ROW

/* Both follow a query named `given`, with the columns of their table. A span that the draft itself
 * began is overwritten; an older one is ended. */
#define PUT_ENTRIES                                                                                \
    ", ended AS (UPDATE entry_spans SET until = $1 WHERE line = $2 AND since < $1"                 \
    "  AND until = no_end() AND cell_id = ANY (ARRAY(SELECT cell_id FROM given))) "                \
    "INSERT INTO entry_spans (cell_id, line, since, config_id, decision_id, in_file) "             \
    "SELECT cell_id, $2, $1, config_id, decision_id, in_file FROM given "                          \
    "ON CONFLICT (cell_id, line, since) DO UPDATE SET until = no_end(),"                           \
    "  config_id = excluded.config_id, decision_id = excluded.decision_id,"                        \
    "  in_file = excluded.in_file"
#define PUT_FILES                                                                                  \
    ", ended AS (UPDATE file_spans SET until = $1 WHERE line = $2 AND since < $1"                  \
    "  AND until = no_end() AND problem_id = ANY (ARRAY(SELECT problem_id FROM given))) "          \
    "INSERT INTO file_spans (problem_id, line, since, file_id) "                                   \
    "SELECT problem_id, $2, $1, file_id FROM given "                                               \
    "ON CONFLICT (problem_id, line, since) DO UPDATE "                                             \
    "SET until = no_end(), file_id = excluded.file_id"

static bool change(struct db *db, const struct draft *draft, const char *statement,
                   struct sql_value third, struct error *error) {
    return db_run(db, SQL(statement, sql_int(draft->release), sql_int(draft->line), third), error);
}

bool db_draft_lock(struct db *db, struct draft *draft, struct error *error) {
    return db_run(db, SQL("SELECT pg_advisory_xact_lock(hashtext('tunefleet publish'))"), error) &&
           db_int(db,
                  SQL("SELECT release FROM channels WHERE device_model = $1 AND channel = $2",
                      sql_text(draft->device_model), sql_text(draft->channel)),
                  &draft->parent, error);
}

/* After a rollback the parent is not the line's newest, and what came after it must be undone. */
static bool return_to_parent(struct db *db, const struct draft *draft, struct error *error) {
    return change(
        db, draft,
        "WITH later_entries AS (UPDATE entry_spans SET until = $1"
        "  WHERE line = $2 AND since > $3 AND until = no_end()),"
        "later_files AS (UPDATE file_spans SET until = $1"
        "  WHERE line = $2 AND since > $3 AND until = no_end()),"
        "earlier_files AS (INSERT INTO file_spans SELECT problem_id, $2, $1, no_end(), file_id"
        "  FROM file_spans WHERE line = $2 AND since <= $3 AND $3 < until AND until < $1) "
        "INSERT INTO entry_spans SELECT cell_id, $2, $1, no_end(), config_id, decision_id, in_file "
        "FROM entry_spans WHERE line = $2 AND since <= $3 AND $3 < until AND until < $1",
        sql_int(draft->parent), error);
}

bool db_draft_open(struct db *db, struct draft *draft, struct error *error) {
    struct sql_value parent = sql_id(draft->parent);
    if (!db_int(db, SQL("SELECT coalesce(max(id), 0) + 1 FROM releases"), &draft->release, error) ||
        !db_int(db,
                SQL("INSERT INTO releases (id, line, parent, device_model, channel, campaign_id,"
                    "  note, simulated, promoted_from) VALUES ($1,"
                    "  coalesce((SELECT line FROM releases WHERE id = $2), $1), $2, $3, $4, $5, $6,"
                    "  false, $7) RETURNING line",
                    sql_int(draft->release), parent, sql_text(draft->device_model),
                    sql_text(draft->channel), sql_id(draft->campaign), sql_text(draft->note),
                    sql_id(draft->promoted_from)),
                &draft->line, error))
        return false;
    return return_to_parent(db, draft, error);
}

bool db_draft_put_entries(struct db *db, const struct draft *draft,
                          const struct draft_entry *entries, size_t count, struct error *error) {
    json_t *rows = rows_json(&ENTRY, entries, count);
    bool ok = change(db, draft,
                     "WITH given AS (SELECT cell AS cell_id, config AS config_id,"
                     "  decision AS decision_id, true AS in_file FROM jsonb_to_recordset($3)"
                     "  AS e (cell integer, config integer, decision integer))" PUT_ENTRIES,
                     sql_json(rows), error);
    json_decref(rows);
    return ok;
}

/* A conflict would use up an id, so the cells that exist are left out first. */
#define ADD_CELLS(rows)                                                                            \
    "INSERT INTO cells (problem_id, batch) SELECT problem_id, batch FROM " rows " i "              \
    "WHERE (SELECT id FROM cells WHERE problem_id = i.problem_id AND batch = i.batch) IS NULL "    \
    "ON CONFLICT DO NOTHING"
#define CELL_ID "(SELECT id FROM cells WHERE problem_id = i.problem_id AND batch = i.batch)"
#define IMPORTS                                                                                    \
    "(SELECT * FROM jsonb_to_recordset($3) AS e (problem_id integer, batch integer, config "       \
    "jsonb))"

bool db_draft_put_imports(struct db *db, const struct draft *draft,
                          const struct draft_import *imports, size_t count, struct error *error) {
    json_t *rows = rows_json(&IMPORT, imports, count);
    bool ok = change(db, draft, ADD_CELLS(IMPORTS), sql_json(rows), error) &&
              change(db, draft,
                     "WITH given AS (SELECT " CELL_ID " AS cell_id,"
                     "  (SELECT id FROM configs WHERE config = i.config) AS config_id,"
                     "  NULL::integer AS decision_id, true AS in_file"
                     "  FROM " IMPORTS " i)" PUT_ENTRIES,
                     sql_json(rows), error);
    json_decref(rows);
    return ok;
}

bool db_draft_put_times(struct db *db, const struct draft *draft, const json_t *times,
                        struct error *error) {
    return change(db, draft,
                  "INSERT INTO imported_times SELECT s.cell_id, s.config_id, r.device_model, $1,"
                  "  i.times FROM jsonb_to_recordset($3)"
                  "    AS i (problem_id integer, batch integer, times jsonb)"
                  "  JOIN entry_spans s ON s.cell_id = " CELL_ID " AND s.line = $2 AND s.since = $1"
                  "  JOIN releases r ON r.id = $1 ON CONFLICT DO NOTHING",
                  sql_json(times), error);
}

/* The entries of problems that were only imported, each with the one of $3 that takes it over. */
#define ADOPTED                                                                                    \
    "WITH heirs AS MATERIALIZED (SELECT part.id, min(whole.id) AS heir FROM problems whole"        \
    "  JOIN problems part ON part.kernel = whole.kernel AND part.id <> whole.id"                   \
    "    AND whole.problem @> part.problem"                                                        \
    "  WHERE whole.id IN (SELECT jsonb_array_elements_text($3)::integer) GROUP BY 1),"             \
    "parts AS MATERIALIZED (SELECT heirs.id AS part, heir AS problem_id, c.batch, e.*,"            \
    "    count(e.decision_id) OVER (PARTITION BY heirs.id) AS measured"                            \
    "  FROM heirs JOIN cells c ON c.problem_id = heirs.id,"                                        \
    "  LATERAL (SELECT * FROM release_entries WHERE release = $1 AND cell_id = c.id LIMIT 1) e),"  \
    "adopted AS (SELECT * FROM parts WHERE measured = 0) "

bool db_draft_adopt_imports(struct db *db, const struct draft *draft, const json_t *problems,
                            struct error *error) {
    return change(db, draft, ADOPTED ADD_CELLS("adopted"), sql_json(problems), error) &&
           change(db, draft,
                  ADOPTED ", old_files AS (UPDATE file_spans SET until = $1 WHERE line = $2"
                          "  AND until = no_end() AND problem_id IN (SELECT part FROM adopted)),"
                          "old_entries AS (UPDATE entry_spans SET until = $1 WHERE line = $2"
                          "  AND until = no_end() AND cell_id IN (SELECT cell_id FROM adopted)),"
                          "times AS (INSERT INTO imported_times SELECT " CELL_ID ", i.config_id,"
                          "    r.device_model, $1, times FROM adopted i, releases r,"
                          "    imported_time($1, i.cell_id, i.config_id) times"
                          "  WHERE r.id = $1 AND times IS NOT NULL ON CONFLICT DO NOTHING) "
                          "INSERT INTO entry_spans (cell_id, line, since, config_id) "
                          "SELECT id, $2, $1, config_id"
                          "  FROM (SELECT " CELL_ID ", config_id FROM adopted i) moved "
                          "WHERE (SELECT true FROM release_entries"
                          "  WHERE release = $1 AND cell_id = moved.id) IS NULL "
                          "ON CONFLICT DO NOTHING",
                  sql_json(problems), error);
}

bool db_draft_flip(struct db *db, const struct draft *draft, const json_t *cells,
                   struct error *error) {
    return change(db, draft,
                  "WITH given AS (SELECT cell_id, config_id, decision_id, NOT in_file AS in_file"
                  "  FROM release_entries WHERE release = $1 AND cell_id = ANY ("
                  "    ARRAY(SELECT jsonb_array_elements_text($3)::integer)))" PUT_ENTRIES,
                  sql_json(cells), error);
}

bool db_draft_put_file(struct db *db, const struct draft *draft, const struct release_file *file,
                       struct error *error) {
    json_t *problems = json_array();
    for (size_t i = 0; i < file->shape_count; i++)
        json_array_append_new(problems, json_integer(file->shapes[i]->problem_id));
    bool ok = db_run(db,
                     SQL("WITH file AS (INSERT INTO files (layout, device_name, name, content)"
                         "  VALUES ($4, $5, $6, $7) RETURNING id),"
                         "given AS (SELECT jsonb_array_elements_text($3)::integer AS problem_id,"
                         "  id AS file_id FROM file)" PUT_FILES,
                         sql_int(draft->release), sql_int(draft->line), sql_json(problems),
                         sql_text(file->layout), sql_text(file->device_name), sql_text(file->name),
                         sql_text(file->content)),
                     error);
    json_decref(problems);
    return ok;
}

bool db_draft_close(struct db *db, const struct draft *draft, struct error *error) {
    return db_run(db,
                  SQL("UPDATE releases SET (entries, measured, simulated) = ("
                      "    SELECT count(*), count(decision_id), count(*) FILTER (WHERE in_file"
                      "      AND decision_id IS NOT NULL AND (SELECT simulated FROM decisions d "
                      "JOIN environments v"
                      "        ON v.id = d.environment_id WHERE d.id = decision_id)) > 0"
                      "    FROM entry_spans WHERE line = $2 AND until = no_end()),"
                      "  files = (SELECT count(DISTINCT file_id) FROM file_spans"
                      "    WHERE line = $2 AND until = no_end()) WHERE id = $1",
                      sql_int(draft->release), sql_int(draft->line)),
                  error) &&
           db_make_current(db, draft->release,
                           draft->promoted_from ? "promote"
                           : draft->campaign    ? "publish"
                                                : "import",
                           draft->actor, error);
}

bool db_make_current(struct db *db, int64_t release, const char *action, const char *actor,
                     struct error *error) {
    return db_run(db,
                  SQL("WITH moved AS (INSERT INTO channels (device_model, channel, release)"
                      "  SELECT device_model, channel, id FROM releases WHERE id = $1"
                      "  ON CONFLICT (device_model, channel) DO UPDATE SET release = $1"
                      "  WHERE channels.release <> $1 RETURNING device_model, channel) "
                      "INSERT INTO channel_changes (device_model, channel, release, action, actor) "
                      "SELECT device_model, channel, $1, $2, $3 FROM moved",
                      sql_int(release), sql_text(action), sql_text(actor)),
                  error);
}
