#include "db/jobs.h"

#include "common/base/json.h"
#include "db/query.h"

/* All that a final measured, as columns of `decisions`. */
#define FINDINGS                                                                                   \
    "task_id, config_id, origin, time_us, low_us, high_us, error, eager_us, default_config_id,"    \
    "default_us, default_eager_us, shipped_us, current_us, vendor_us, vendor_note, ragged_batch,"  \
    "specialisation, binaries, notes, complete"

static bool store_environment(struct db *db, const json_t *record, int64_t *id,
                              struct error *error) {
    return db_int(
        db,
        SQL("INSERT INTO environments (fingerprint, kernel, backend, device_model, device_name,"
            "  source_hash, simulated, details) "
            "SELECT $2, kernel, $3->>'backend', $3->>'device_model', $3->>'device_name',"
            "  coalesce($3->>'source_hash', kernel_hash),"
            "  coalesce($3->'simulated' = 'true', false), $3 FROM jobs WHERE id = $1 "
            "ON CONFLICT (fingerprint) DO UPDATE SET seen_at = now() RETURNING id",
            sql_int(json_get_int(record, "job", 0)),
            sql_text(json_get_string(record, "fingerprint", NULL)),
            sql_json(json_object_get(record, "environment"))),
        id, error);
}

static bool reuse_decisions(struct db *db, int64_t job, struct error *error) {
    return db_run(
        db,
        SQL("WITH ours AS (SELECT j.* FROM jobs j JOIN campaigns c ON c.id = j.campaign_id"
            "  WHERE j.id = $1 AND c.request->>'mode' = 'tune' AND c.request->'retune' = 'false'),"
            "wrong AS MATERIALIZED (SELECT DISTINCT t.config_id FROM trials t"
            "  WHERE t.status = 'wrong' AND t.config_id IS NOT NULL"
            "    AND t.environment_id = (SELECT environment_id FROM ours)),"
            "earlier AS (SELECT DISTINCT ON (d.cell_id) d.* FROM ours"
            "  JOIN job_cells u ON u.job_id = ours.id"
            "  JOIN decisions d ON d.cell_id = u.cell_id AND d.environment_id = ours.environment_id"
            "  JOIN jobs o ON o.id = d.job_id AND o.settings_hash = ours.settings_hash"
            "  WHERE d.complete AND NOT d.reused AND d.config_id NOT IN (TABLE wrong)"
            /* What a later recheck threw out must not come back on its old time. */
            "    AND NOT EXISTS (SELECT FROM job_cells r JOIN jobs later ON later.id = r.job_id"
            "      WHERE r.cell_id = d.cell_id AND later.id > d.job_id"
            "        AND later.environment_id = d.environment_id"
            "        AND r.recheck->>'verdict' <> 'same')"
            "  ORDER BY d.cell_id, d.id DESC) "
            "INSERT INTO decisions (job_id, cell_id, environment_id, reused, " FINDINGS ") "
            "SELECT $1, cell_id, environment_id, true, " FINDINGS " FROM earlier "
            "ON CONFLICT DO NOTHING",
            sql_int(job)),
        error);
}

bool db_job_bind(struct db *db, const json_t *record, struct error *error) {
    int64_t job = json_get_int(record, "job", 0), environment, moved;
    /* A job that starts over in another environment keeps no verdict of the last. */
    return store_environment(db, record, &environment, error) &&
           db_int(db,
                  SQL("WITH moved AS (SELECT id FROM jobs"
                      "  WHERE id = $1 AND environment_id IS DISTINCT FROM $2),"
                      "cleared AS (UPDATE job_cells SET failure = NULL, recheck = NULL"
                      "  WHERE job_id IN (TABLE moved) AND num_nonnulls(failure, recheck) > 0),"
                      "dropped AS (DELETE FROM decisions WHERE job_id IN (TABLE moved)),"
                      "bound AS (UPDATE jobs SET environment_id = $2, pinned = true WHERE id = $1"
                      "  RETURNING campaign_id),"
                      "placed AS (UPDATE campaigns SET device_model ="
                      "  (SELECT device_model FROM environments WHERE id = $2)"
                      "  WHERE id IN (TABLE bound)) "
                      "SELECT count(*) FROM moved",
                      sql_int(job), sql_int(environment)),
                  &moved, error) &&
           (!moved || reuse_decisions(db, job, error));
}

#define JOB                                                                                        \
    "WITH job AS (SELECT j.id, j.kernel, j.environment_id, c.device_model, c.channel,"             \
    "  coalesce((c.request->>'release')::integer, (SELECT release FROM channels"                   \
    "    WHERE device_model = c.device_model AND channel = c.channel)) AS release"                 \
    "  FROM jobs j JOIN campaigns c ON c.id = j.campaign_id WHERE j.id = $1) "

/* An import's problem has only the fields of a file name, and stands for each that has those. */
static const char ENTRIES[] =
    JOB ", ours AS (SELECT DISTINCT c.problem_id FROM job_cells u"
        "  JOIN cells c ON c.id = u.cell_id WHERE u.job_id = $1) "
        "SELECT DISTINCT ON (whole.id, c.batch) whole.id AS problem, own.id AS cell, c.batch,"
        "  g.config, d.time_us, d.high_us "
        "FROM job JOIN release_files f ON f.release = job.release"
        "  JOIN problems part ON part.id = f.problem_id AND part.kernel = job.kernel"
        "  JOIN problems whole ON whole.id IN (TABLE ours) AND whole.problem @> part.problem"
        "  JOIN cells c ON c.problem_id = part.id"
        "  JOIN release_entries e ON e.release = job.release AND e.cell_id = c.id"
        "  JOIN configs g ON g.id = e.config_id LEFT JOIN decisions d ON d.id = e.decision_id"
        "  LEFT JOIN cells own ON own.problem_id = whole.id AND own.batch = c.batch "
        "ORDER BY whole.id, c.batch, part.id <> whole.id";

static const char OUTCOMES[] =
    JOB "SELECT u.cell_id AS cell, u.failure, u.recheck, CASE WHEN d.id IS NOT NULL THEN"
        "  json_build_object('config', g.config, 'time_us', d.time_us, 'default_us', d.default_us,"
        "    'reused', d.reused, 'complete', d.complete) END AS decision "
        "FROM job JOIN job_cells u ON u.job_id = job.id"
        "  LEFT JOIN decisions d ON d.job_id = job.id AND d.cell_id = u.cell_id"
        "  LEFT JOIN configs g ON g.id = d.config_id "
        "WHERE num_nonnulls(d.id, u.failure, u.recheck) > 0";

static const char WINNERS[] =
    JOB ", current AS (SELECT DISTINCT ON (c.id) p.problem, c.batch, g.config"
        "  FROM job JOIN channels h ON h.device_model = job.device_model"
        "    JOIN release_entries e ON e.release = h.release JOIN cells c ON c.id = e.cell_id"
        "    JOIN problems p ON p.id = c.problem_id AND p.kernel = job.kernel"
        "    JOIN configs g ON g.id = e.config_id"
        "  ORDER BY c.id, h.channel <> job.channel, h.release DESC) "
        "SELECT problem, json_agg(json_build_object('batch', batch, 'config', config)"
        "  ORDER BY batch) AS cells FROM current GROUP BY problem ORDER BY problem";

static const char COUNTS[] = JOB
    ", failed AS (SELECT t.* FROM job JOIN trials t ON t.job_id = job.id"
    "  WHERE t.status NOT IN ('ok', 'skipped') AND t.config_id IS NOT NULL"
    "    AND t.environment_id = job.environment_id) "
    "SELECT id AS job, environment_id AS environment,"
    "  (SELECT count(*) FROM tasks k JOIN trials t ON t.task_id = k.id"
    "    WHERE k.job_id = $1 AND t.environment_id = job.environment_id) AS trials,"
    "  (SELECT json_object_agg(status, count) FROM (SELECT status, count(*) FROM failed"
    "    GROUP BY status) s) AS failures,"
    "  (SELECT json_agg(config) FROM configs WHERE id IN (SELECT config_id FROM failed f"
    "    WHERE final AND status = 'wrong' AND EXISTS (SELECT FROM trials"
    "      WHERE task_id = f.task_id AND status = 'ok' AND config_id <> f.config_id))) AS wrong "
    "FROM job";

json_t *db_job_history(struct db *db, int64_t job, struct error *error) {
    static const char *const lists[][2] = {
        {"entries", ENTRIES}, {"outcomes", OUTCOMES}, {"winners", WINNERS}};
    json_t *history = db_row(db, SQL(COUNTS, sql_int(job)), error);
    for (size_t i = 0; history && i < sizeof lists / sizeof *lists; i++) {
        json_t *rows = db_rows(db, SQL(lists[i][1], sql_int(job)), error);
        if (!rows) {
            json_decref(history);
            return NULL;
        }
        json_object_set_new(history, lists[i][0], rows);
    }
    return history;
}

#define RECORDS                                                                                    \
    "jsonb_to_recordset($1) AS r (job integer, environment integer, cell integer, failure text,"   \
    "  recheck jsonb, decision jsonb)"

bool db_job_outcomes(struct db *db, const json_t *records, struct error *error) {
    return json_array_size(records) == 0 ||
           (db_run(db,
                   SQL("WITH r AS (SELECT * FROM " RECORDS "),"
                       "noted AS (UPDATE job_cells u SET failure = r.failure, recheck = r.recheck"
                       "  FROM r WHERE u.job_id = r.job AND u.cell_id = r.cell"
                       "    AND (u.failure, u.recheck) IS DISTINCT FROM (r.failure, r.recheck)) "
                       "DELETE FROM decisions d USING r "
                       "WHERE d.job_id = r.job AND d.cell_id = r.cell",
                       sql_json(records)),
                   error) &&
            db_run(db,
                   SQL("INSERT INTO decisions (job_id, cell_id, environment_id, " FINDINGS ") "
                       "SELECT r.job, r.cell, r.environment, " FINDINGS " FROM " RECORDS ","
                       "  jsonb_populate_record(NULL::decisions, '{\"notes\": {}}' || r.decision) "
                       "WHERE r.decision IS NOT NULL",
                       sql_json(records)),
                   error));
}
