#include "db/drafts.h"

#include "db/query.h"

bool db_draft_lock(struct db *db, struct draft *draft, struct error *error) {
    return db_run(db, SQL("SELECT pg_advisory_xact_lock(hashtext('tunefleet publish'))"), error) &&
           db_int(db,
                  SQL("SELECT release FROM channels WHERE device_model = $1 AND channel = $2",
                      sql_text(draft->device_model), sql_text(draft->channel)),
                  &draft->parent, error);
}

bool db_draft_open(struct db *db, struct draft *draft, struct error *error) {
    return db_int(db,
                  SQL("INSERT INTO releases (id, device_model, channel, parent, campaign_id, note,"
                      "  simulated) "
                      "SELECT coalesce(max(id), 0) + 1, $1, $2, $3, $4, $5, false FROM releases "
                      "RETURNING id",
                      sql_text(draft->device_model), sql_text(draft->channel),
                      sql_id(draft->parent), sql_id(draft->campaign), sql_text(draft->note)),
                  &draft->release, error) &&
           db_run(db,
                  SQL("WITH copied AS (INSERT INTO release_files (release, problem_id, name,"
                      "  content) SELECT $1, problem_id, name, content FROM release_files"
                      "  WHERE release = $2) "
                      "INSERT INTO release_entries (release, cell_id, config_id, decision_id,"
                      "  in_file) SELECT $1, cell_id, config_id, decision_id, in_file "
                      "FROM release_entries WHERE release = $2",
                      sql_int(draft->release), sql_int(draft->parent)),
                  error);
}

bool db_draft_put_entries(struct db *db, const struct draft *draft, const json_t *entries,
                          struct error *error) {
    return db_run(
        db,
        SQL("INSERT INTO release_entries (release, cell_id, config_id, decision_id) "
            "SELECT $1, cell, config, decision "
            "FROM jsonb_to_recordset($2) AS e (cell integer, config integer, decision integer) "
            "ON CONFLICT (release, cell_id) DO UPDATE "
            "SET config_id = excluded.config_id, decision_id = excluded.decision_id",
            sql_int(draft->release), sql_json(entries)),
        error);
}

#define GIVEN_ENTRIES                                                                              \
    "WITH given AS (SELECT * FROM jsonb_to_recordset($2) AS e (batch integer, config jsonb)) "

json_t *db_draft_intern_entries(struct db *db, int64_t problem_id, const json_t *entries,
                                struct error *error) {
    struct sql_value problem = sql_int(problem_id), given = sql_json(entries);
    if (!db_run(db,
                SQL(GIVEN_ENTRIES ", new_cells AS (INSERT INTO cells (problem_id, batch)"
                                  "  SELECT $1, batch FROM given ON CONFLICT DO NOTHING) "
                                  "INSERT INTO configs (config) SELECT DISTINCT config FROM given "
                                  "ON CONFLICT DO NOTHING",
                    problem, given),
                error))
        return NULL;
    return db_rows(db,
                   SQL(GIVEN_ENTRIES
                       "SELECT (SELECT id FROM cells WHERE problem_id = $1"
                       "    AND batch = given.batch) AS cell,"
                       "  (SELECT id FROM configs WHERE config = given.config) AS config "
                       "FROM given",
                       problem, given),
                   error);
}

/* The imported entries of release $1, each with the one of the problems $2 that takes it over. */
#define IMPORTED_ENTRIES                                                                           \
    "WITH parts AS MATERIALIZED (SELECT c.problem_id FROM release_entries e"                       \
    "  JOIN cells c ON c.id = e.cell_id WHERE e.release = $1"                                      \
    "  GROUP BY 1 HAVING count(e.decision_id) = 0),"                                               \
    "heirs AS MATERIALIZED (SELECT part.id, min(whole.id) AS heir"                                 \
    "  FROM parts JOIN problems part ON part.id = parts.problem_id"                                \
    "  JOIN problems whole ON whole.kernel = part.kernel AND whole.problem @> part.problem"        \
    "  WHERE $2 @> to_jsonb(whole.id) GROUP BY 1),"                                                \
    "imported AS (SELECT e.cell_id, e.config_id, c.batch, c.problem_id, heir"                      \
    "  FROM heirs JOIN cells c ON c.problem_id = heirs.id"                                         \
    "  JOIN release_entries e ON e.release = $1 AND e.cell_id = c.id) "

bool db_draft_adopt_imports(struct db *db, const struct draft *draft, const json_t *problems,
                            struct error *error) {
    struct sql_value release = sql_int(draft->release), heirs = sql_json(problems);
    return db_run(db,
                  SQL(IMPORTED_ENTRIES "INSERT INTO cells (problem_id, batch) "
                                       "SELECT heir, batch FROM imported ON CONFLICT DO NOTHING",
                      release, heirs),
                  error) &&
           db_run(db,
                  SQL(IMPORTED_ENTRIES
                      ", files AS (DELETE FROM release_files WHERE release = $1"
                      "  AND problem_id IN (SELECT problem_id FROM imported)),"
                      "entries AS (DELETE FROM release_entries WHERE release = $1"
                      "  AND cell_id IN (SELECT cell_id FROM imported)) "
                      "INSERT INTO release_entries (release, cell_id, config_id) "
                      "SELECT $1, c.id, i.config_id FROM imported i"
                      "  JOIN cells c ON c.problem_id = heir AND c.batch = i.batch "
                      "ON CONFLICT DO NOTHING",
                      release, heirs),
                  error);
}

bool db_draft_put_files(struct db *db, const struct draft *draft, const json_t *files,
                        const json_t *flipped, struct error *error) {
    return db_run(
        db,
        SQL("WITH marked AS (UPDATE release_entries SET in_file = NOT in_file"
            "  WHERE release = $1"
            "    AND cell_id = ANY (ARRAY(SELECT jsonb_array_elements_text($3)::integer))) "
            "INSERT INTO release_files (release, problem_id, name, content) SELECT $1, f.* "
            "FROM jsonb_to_recordset($2) AS f (problem_id integer, name text, content text) "
            "ON CONFLICT (release, problem_id) DO UPDATE "
            "SET name = excluded.name, content = excluded.content",
            sql_int(draft->release), sql_json(files), sql_json(flipped)),
        error);
}

bool db_draft_close(struct db *db, const struct draft *draft, struct error *error) {
    return db_run(db,
                  SQL("UPDATE releases SET simulated = EXISTS (SELECT FROM release_entries e"
                      "  JOIN decisions d ON d.id = e.decision_id"
                      "  JOIN environments v ON v.id = d.environment_id"
                      "  WHERE e.release = $1 AND e.in_file AND v.simulated) WHERE id = $1",
                      sql_int(draft->release)),
                  error) &&
           db_make_current(db, draft->release, draft->campaign ? "publish" : "import", error);
}

bool db_make_current(struct db *db, int64_t release, const char *action, struct error *error) {
    return db_run(db,
                  SQL("WITH moved AS (INSERT INTO channels (device_model, channel, release)"
                      "  SELECT device_model, channel, id FROM releases WHERE id = $1"
                      "  ON CONFLICT (device_model, channel) DO UPDATE SET release = $1"
                      "  WHERE channels.release <> $1 RETURNING device_model, channel) "
                      "INSERT INTO channel_changes (device_model, channel, release, action) "
                      "SELECT device_model, channel, $1, $2 FROM moved",
                      sql_int(release), sql_text(action)),
                  error);
}

json_t *db_campaign_heading(struct db *db, int64_t campaign, struct error *error) {
    return db_row(db,
                  SQL("SELECT name, channel, coalesce((SELECT min(v.device_model) FROM jobs j"
                      "  JOIN environments v ON v.id = j.environment_id WHERE j.campaign_id = $1),"
                      "  device_model) AS device_model FROM campaigns WHERE id = $1",
                      sql_int(campaign)),
                  error);
}

json_t *db_draft_campaign_changes(struct db *db, const struct draft *draft, struct error *error) {
    return db_rows(
        db,
        SQL("WITH decided AS (SELECT DISTINCT ON (d.cell_id) d.*, j.kernel_hash, v.simulated"
            "  FROM jobs j JOIN decisions d ON d.job_id = j.id"
            "    JOIN environments v ON v.id = d.environment_id"
            "  WHERE j.campaign_id = $1 AND v.device_model = $3 ORDER BY d.cell_id, d.id DESC),"
            "ours AS MATERIALIZED (SELECT (request->>'release')::integer AS rechecked,"
            "    EXISTS (SELECT FROM channel_changes WHERE device_model = $3"
            "      AND channel = c.channel AND changed_at > c.created_at) AS overtaken"
            "  FROM campaigns c WHERE id = $1) "
            "SELECT d.cell_id AS cell, d.config_id AS config, d.id AS decision, c.problem_id,"
            "  p.kernel, p.problem, d.environment_id AS environment, d.kernel_hash "
            "FROM ours, decided d JOIN cells c ON c.id = d.cell_id"
            "  JOIN problems p ON p.id = c.problem_id"
            "  LEFT JOIN release_entries e ON e.release = $2 AND e.cell_id = d.cell_id"
            "  LEFT JOIN decisions old ON old.id = e.decision_id "
            /* What this campaign published before may since have been replaced or rolled back. */
            "WHERE d.created_at > ALL (SELECT created_at FROM releases WHERE campaign_id = $1)"
            "  AND (old.id IS NULL OR NOT e.in_file OR old.environment_id <> d.environment_id"
            "    OR (old.config_id = d.config_id AND d.complete AND NOT old.complete)"
            /* A winner that never met the entry that it would replace must be faster. */
            "    OR (old.config_id <> d.config_id AND (d.time_us < old.time_us"
            "      OR NOT (d.reused OR overtaken)"
            "      OR EXISTS (SELECT FROM trials t WHERE t.cell_id = d.cell_id AND t.final"
            "        AND t.job_id = d.job_id AND t.config_id = old.config_id)"
            "      OR EXISTS (SELECT FROM trials t WHERE t.job_id = d.job_id"
            "        AND t.status = 'wrong' AND t.config_id = old.config_id))))"
            /* A recheck speaks only for the entries that it checked, and so undoes no rollback. */
            "  AND (rechecked IS NULL OR e.config_id = (SELECT config_id FROM release_entries"
            "    WHERE release = rechecked AND cell_id = d.cell_id))"
            /* A simulation never displaces a measurement. */
            "  AND NOT (d.simulated AND c.problem_id IN (SELECT o.problem_id FROM release_entries m"
            "    JOIN cells o ON o.id = m.cell_id JOIN decisions md ON md.id = m.decision_id"
            "    JOIN environments mv ON mv.id = md.environment_id"
            "    WHERE m.release = $2 AND NOT mv.simulated)) "
            "ORDER BY d.id",
            sql_int(draft->campaign), sql_int(draft->parent), sql_text(draft->device_model)),
        error);
}

bool db_campaign_set_release(struct db *db, int64_t campaign, int64_t release,
                             struct error *error) {
    return db_run(
        db,
        SQL("UPDATE campaigns SET release = $2 WHERE id = $1", sql_int(campaign), sql_id(release)),
        error);
}

json_t *db_draft_measured_problem(struct db *db, const struct draft *draft, const char *kernel,
                                  const json_t *problem, struct error *error) {
    return db_row(db,
                  SQL("SELECT p.id AS problem_id, p.problem FROM problems p "
                      "WHERE p.kernel = $2 AND p.problem @> $3 AND EXISTS (SELECT FROM cells c"
                      "  JOIN release_entries e ON e.release = $1 AND e.cell_id = c.id"
                      "  JOIN decisions d ON d.id = e.decision_id"
                      "  JOIN environments v ON v.id = d.environment_id"
                      "  WHERE c.problem_id = p.id AND NOT v.simulated) ORDER BY p.id LIMIT 1",
                      sql_int(draft->parent), sql_text(kernel), sql_json(problem)),
                  error);
}
