#include "db/jobs.h"

#include "db/catalog.h"
#include "db/rows.h"
#include "db/trials.h"
#include "db/wrong_configs.h"

#define ROW struct cell_outcome
static const struct row_type OUTCOME = ROW_TYPE(
    COLUMN(job_id), COLUMN(environment_id), COLUMN(cell_id), COLUMN(failure), COLUMN(verdict),
    COLUMN(before_us), COLUMN(after_us), COLUMN(config), COLUMN(default_config), COLUMN(task_id),
    COLUMN(ragged_batch), COLUMN(binaries), COLUMN(origin), COLUMN(specialisation),
    COLUMN(vendor_note), COLUMN(time_us), COLUMN(low_us), COLUMN(high_us), COLUMN(error),
    COLUMN(eager_us), COLUMN(default_us), COLUMN(default_eager_us), COLUMN(shipped_us),
    COLUMN(current_us), COLUMN(vendor_us), COLUMN(notes), COLUMN(complete), COLUMN(reused),
    COLUMN(checks), COLUMN(reference), STOCK_COLUMNS);
#undef ROW
#define ROW struct released_entry
static const struct row_type ENTRY = ROW_TYPE(COLUMN(problem_id), COLUMN(batch), COLUMN(cell_id),
                                              COLUMN(config), COLUMN(time_us), COLUMN(high_us));
#undef ROW
#define ROW struct earlier_winner
static const struct row_type WINNER = ROW_TYPE(COLUMN(problem), COLUMN(batch), COLUMN(config));
#undef ROW
#define ROW struct status_count
static const struct row_type COUNT = ROW_TYPE(COLUMN(status), COLUMN(trials), COLUMN(of_configs));
#undef ROW

/* All that a final measured, as columns of `decisions`. */
#define FINDINGS                                                                                   \
    "task_id, config_id, origin, time_us, low_us, high_us, error, eager_us, default_config_id,"    \
    "default_us, default_eager_us, shipped_us, current_us, vendor_us, vendor_note, ragged_batch,"  \
    "specialisation, binaries, notes, complete, checks, reference, stock_class, stock_us,"         \
    "served_us, stock_runs_kernel, stock_note, floor_us"

/* Updates first, since an insert that conflicts still uses up an id. */
static bool store_environment(struct db *db, const struct job_binding *binding, int64_t *id,
                              struct error *error) {
    return db_int(
        db,
        SQL("WITH known AS (UPDATE environments SET seen_at = now() WHERE fingerprint = $2"
            "  RETURNING id),"
            "added AS (INSERT INTO environments (fingerprint, kernel, backend, device_model,"
            "    device_name, source_hash, simulated, details)"
            "  SELECT $2, kernel, $3->>'backend', $3->>'device_model', $3->>'device_name',"
            "    coalesce($3->>'source_hash', kernel_hash),"
            "    coalesce($3->'simulated' = 'true', false), $3 FROM jobs"
            "  WHERE id = $1 AND NOT EXISTS (TABLE known) RETURNING id) "
            "TABLE known UNION ALL TABLE added",
            sql_int(binding->job), sql_text(binding->fingerprint), sql_json(binding->environment)),
        id, error);
}

static bool reuse_decisions(struct db *db, int64_t job, const char *stock, struct error *error) {
    return db_run(
        db,
        SQL("WITH ours AS (SELECT j.* FROM jobs j JOIN campaigns c ON c.id = j.campaign_id"
            "  WHERE j.id = $1 AND c.request->>'mode' = 'tune' AND c.request->'retune' = 'false'),"
            "earlier AS (SELECT DISTINCT ON (d.cell_id) d.* FROM ours"
            "  JOIN job_cells u ON u.job_id = ours.id"
            "  JOIN decisions d ON d.cell_id = u.cell_id AND d.environment_id = ours.environment_id"
            "  JOIN jobs o ON o.id = d.job_id AND o.settings_hash = ours.settings_hash"
            "  WHERE d.complete AND NOT d.reused AND NOT EXISTS (SELECT FROM wrong_configs w"
            "    WHERE w.environment_id = d.environment_id AND w.config_id = d.config_id)"
            /* Stock was timed as it would be now, there and in every decision since. */
            "    AND ($2::text IS NULL OR NOT EXISTS (SELECT FROM decisions s WHERE s.id >= d.id"
            "      AND s.cell_id = d.cell_id AND s.environment_id = d.environment_id"
            "      AND s.notes->>'stock' IS DISTINCT FROM $2))"
            /* An entry that a later recheck rejected is not reused. */
            "    AND NOT EXISTS (SELECT FROM job_cells r JOIN jobs later ON later.id = r.job_id"
            "      WHERE r.cell_id = d.cell_id AND later.id > d.job_id"
            "        AND later.environment_id = d.environment_id"
            "        AND r.recheck->>'verdict' <> 'same')"
            "  ORDER BY d.cell_id, d.id DESC) "
            "INSERT INTO decisions (job_id, cell_id, environment_id, reused, " FINDINGS ") "
            "SELECT $1, cell_id, environment_id, true, " FINDINGS " FROM earlier "
            "ON CONFLICT DO NOTHING",
            sql_int(job), sql_text(stock)),
        error);
}

bool db_job_bind(struct db *db, const struct job_binding *binding, struct error *error) {
    int64_t job = binding->job, environment, moved;
    /* A job that starts over in another environment keeps no verdict of the last. */
    return store_environment(db, binding, &environment, error) &&
           db_int(
               db,
               SQL("WITH moved AS (SELECT id FROM jobs"
                   "  WHERE id = $1 AND environment_id IS DISTINCT FROM $2),"
                   "cleared AS (UPDATE job_cells SET failure = NULL, recheck = NULL"
                   "  WHERE job_id IN (TABLE moved) AND num_nonnulls(failure, recheck) > 0),"
                   "dropped AS (DELETE FROM decisions WHERE job_id IN (TABLE moved)),"
                   "bound AS (UPDATE jobs SET environment_id = $2, pinned = true, bound_at = now()"
                   "  WHERE id = $1"
                   "  RETURNING campaign_id),"
                   "placed AS (UPDATE campaigns SET device_model ="
                   "  (SELECT device_model FROM environments WHERE id = $2)"
                   "  WHERE id IN (TABLE bound)) "
                   "SELECT count(*) FROM moved",
                   sql_int(job), sql_int(environment)),
               &moved, error) &&
           (!moved || reuse_decisions(db, job, binding->stock, error));
}

#define JOB                                                                                        \
    "WITH job AS (SELECT j.id, j.kernel, j.environment_id, c.device_model, c.channel,"             \
    "  c.request->>'mode' = 'recheck' AS recheck, (c.request->>'since')::integer AS since,"        \
    "  coalesce((c.request->>'release')::integer, (SELECT release FROM channels"                   \
    "    WHERE device_model = c.device_model AND channel = c.channel)) AS release"                 \
    "  FROM jobs j JOIN campaigns c ON c.id = j.campaign_id WHERE j.id = $1) "

/* An imported problem has only the fields of its file's name, so it matches every problem of the
 * job that has those values. The job's own problem comes first. A recheck compares with the
 * best that the channel has released, or a regression would pass as soon as it was published. */
static const char ENTRIES[] =
    JOB ", ours AS (SELECT DISTINCT c.problem_id FROM job_cells u"
        "  JOIN cells c ON c.id = u.cell_id WHERE u.job_id = $1) "
        "SELECT DISTINCT ON (whole.id, c.batch) whole.id AS problem_id, own.id AS cell_id, c.batch,"
        "  g.config, coalesce(best.time_us, d.time_us) AS time_us,"
        "  coalesce(best.high_us, d.high_us) AS high_us "
        "FROM job JOIN release_files f ON f.release = job.release"
        "  JOIN problems part ON part.id = f.problem_id AND part.kernel = job.kernel"
        "  JOIN problems whole ON whole.id IN (TABLE ours) AND whole.problem @> part.problem"
        "  JOIN cells c ON c.problem_id = part.id"
        "  JOIN release_entries e ON e.release = job.release AND e.cell_id = c.id"
        "  JOIN configs g ON g.id = e.config_id LEFT JOIN decisions d ON d.id = e.decision_id"
        "  LEFT JOIN cells own ON own.problem_id = whole.id AND own.batch = c.batch"
        "  LEFT JOIN LATERAL (SELECT b.time_us, b.high_us FROM releases r"
        "      JOIN entry_spans s ON s.cell_id = c.id AND s.line = r.line AND s.since <= r.id"
        "      JOIN decisions b ON b.id = s.decision_id"
        "      JOIN environments old ON old.id = b.environment_id"
        "      JOIN environments now ON now.id = job.environment_id"
        "    WHERE job.recheck AND r.id = job.release AND s.until > coalesce(job.since, 0)"
        "      AND old.simulated = now.simulated"
        "      AND old.details->'timing' IS NOT DISTINCT FROM now.details->'timing'"
        "      AND NOT EXISTS (SELECT FROM wrong_configs w"
        "        JOIN environments v ON v.id = w.environment_id AND v.device_model = r.device_model"
        "        WHERE w.cell_id = c.id AND w.config_id = b.config_id AND w.confirmed)"
        "    ORDER BY b.time_us LIMIT 1) best ON true "
        "ORDER BY whole.id, c.batch, part.id <> whole.id";

static const char OUTCOMES[] =
    "SELECT u.cell_id, u.failure, u.recheck->>'verdict' AS verdict,"
    "  u.recheck->'before_us' AS before_us, u.recheck->'after_us' AS after_us, g.config,"
    "  d.time_us, d.default_us, d.reused, d.complete "
    "FROM job_cells u LEFT JOIN decisions d USING (job_id, cell_id)"
    "  LEFT JOIN configs g ON g.id = d.config_id "
    "WHERE u.job_id = $1 AND num_nonnulls(d.id, u.failure, u.recheck) > 0";

static const char WINNERS[] =
    JOB ", current AS (SELECT DISTINCT ON (c.id) p.problem, c.batch, g.config"
        "  FROM job JOIN channels h ON h.device_model = job.device_model"
        "    JOIN release_entries e ON e.release = h.release JOIN cells c ON c.id = e.cell_id"
        "    JOIN problems p ON p.id = c.problem_id AND p.kernel = job.kernel"
        "    JOIN configs g ON g.id = e.config_id"
        "  ORDER BY c.id, h.channel <> job.channel, h.release DESC) "
        "SELECT CASE batch WHEN min(batch) OVER (PARTITION BY problem) THEN problem END AS problem,"
        "  batch, config FROM current ORDER BY current.problem, batch";

static const char COUNTS[] =
    "SELECT t.status, count(*) AS trials, count(t.config_id) AS of_configs "
    "FROM jobs j JOIN tasks k ON k.job_id = j.id JOIN trials t ON t.task_id = k.id "
    "WHERE j.id = $1 AND t.environment_id = j.environment_id GROUP BY t.status";

bool db_job_history(struct db *db, int64_t job, struct arena *arena, struct job_history *history,
                    struct error *error) {
    struct sql_value id = sql_int(job);
    *history = (struct job_history){job};
    return db_int(db, SQL("SELECT environment_id FROM jobs WHERE id = $1", id),
                  &history->environment, error) &&
           (history->counts =
                db_structs(db, SQL(COUNTS, id), &COUNT, arena, &history->status_count, error)) &&
           (history->entries =
                db_structs(db, SQL(ENTRIES, id), &ENTRY, arena, &history->entry_count, error)) &&
           (history->outcomes = db_structs(db, SQL(OUTCOMES, id), &OUTCOME, arena,
                                           &history->outcome_count, error)) &&
           (history->winners =
                db_structs(db, SQL(WINNERS, id), &WINNER, arena, &history->winner_count, error)) &&
           db_wrong_read(db, arena, history, error) && db_trials_read(db, arena, history, error);
}

/* The last outcome of each cell among $1. */
#define LATEST                                                                                     \
    "WITH latest AS (SELECT DISTINCT ON (1, 2) (r->'job_id')::integer AS job,"                     \
    "  (r->'cell_id')::integer AS cell, r"                                                         \
    "  FROM jsonb_array_elements($1) WITH ORDINALITY AS given (r, place) ORDER BY 1, 2, place "    \
    "DESC)"

static const char CLEAR_OUTCOMES[] =
    LATEST ", notes AS (SELECT job, cell, r->>'failure' AS failure, CASE WHEN r ? 'verdict' THEN"
           "  jsonb_build_object('verdict', r->'verdict', 'before_us', r->'before_us',"
           "    'after_us', r->'after_us') END AS recheck FROM latest),"
           "noted AS (UPDATE job_cells u SET failure = n.failure, recheck = n.recheck"
           "  FROM notes n WHERE u.job_id = n.job AND u.cell_id = n.cell"
           "    AND (u.failure, u.recheck) IS DISTINCT FROM (n.failure, n.recheck)) "
           "DELETE FROM decisions USING latest WHERE job_id = job AND cell_id = cell";

static const char ADD_DECISIONS[] = LATEST
    "INSERT INTO decisions (job_id, cell_id, environment_id, " FINDINGS ") "
    "SELECT job_id, cell_id, environment_id, " FINDINGS " FROM latest,"
    "  jsonb_populate_record(NULL::decisions, jsonb_build_object('notes', '{}'::jsonb, 'error', 0,"
    "    'config_id', (SELECT id FROM configs WHERE config = r->'config'),"
    "    'default_config_id', (SELECT id FROM configs WHERE config = r->'default_config')) || r) "
    "WHERE r ? 'config'";

bool db_job_outcomes(struct db *db, const struct cell_outcome *outcomes, size_t count,
                     struct error *error) {
    json_t *rows = rows_json(&OUTCOME, outcomes, count);
    /* A race's entry may have a key that no trial had. */
    json_t *configs = json_array();
    for (size_t i = 0; i < count; i++)
        if (outcomes[i].config)
            json_array_append(configs, outcomes[i].config->values);
    bool ok = count == 0 || (db_run(db, SQL(CLEAR_OUTCOMES, sql_json(rows)), error) &&
                             db_store_configs(db, configs, error) &&
                             db_run(db, SQL(ADD_DECISIONS, sql_json(rows)), error));
    json_decref(configs);
    json_decref(rows);
    return ok;
}
