#include "db/queue.h"

#include "common/base/json.h"
#include "db/connection.h"
#include "db/query.h"

/* An advisory lock's two halves; the first spells "tune". */
#define LOCK_CLASS "1953853029"
#define LOCK_OBJECT "1"
#define CHANNEL "tunefleet_roster"

#define TERMS                                                                                      \
    "c.id AS campaign, c.resumes, c.priority,"                                                     \
    "  extract(epoch FROM c.deadline - clock_timestamp())::float8 AS seconds_allowed"

bool db_queue_try_lock(struct db *db, bool *taken, struct error *error) {
    *taken = false;
    if (!db_require_own_session(db, error))
        return false;
    /* A standby would grant the lock, though the primary's coordinator holds it too. */
    if (db_is_standby(db))
        return error_set(error, ERROR_UNAVAILABLE,
                         "the database is a standby; waiting for its promotion, or for a primary "
                         "among the address's hosts");
    int64_t result = 0;
    /* The keepalives make the server free the lock of a coordinator whose host has vanished.
     * Results are acknowledged after their commit, so that must not return early. */
    bool ok = db_int(db,
                     SQL("SELECT pg_try_advisory_lock(" LOCK_CLASS ", " LOCK_OBJECT "),"
                         "  set_config('tcp_keepalives_idle', '15', false),"
                         "  set_config('tcp_keepalives_interval', '5', false),"
                         "  set_config('tcp_keepalives_count', '3', false),"
                         "  set_config('tcp_user_timeout', '30000', false),"
                         "  CASE current_setting('synchronous_commit') WHEN 'off'"
                         "    THEN set_config('synchronous_commit', 'on', false) END"),
                     &result, error);
    ok = ok && (!result || db_listen(db, CHANNEL, error));
    *taken = ok && result;
    return ok;
}

bool db_queue_is_locked(struct db *db, bool *locked, struct error *error) {
    int64_t count = 0;
    bool ok = db_int(db,
                     SQL("SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database "
                         "WHERE locktype = 'advisory' AND granted AND datname = current_database()"
                         "  AND classid = " LOCK_CLASS " AND objid = " LOCK_OBJECT),
                     &count, error);
    *locked = count > 0;
    return ok;
}

bool db_queue_notify(struct db *db, struct error *error) {
    return db_script(db, "NOTIFY " CHANNEL, error);
}

/* A promoted standby or a restored backup may lack the last tasks, whose results workers still
 * hold. Ids start from the clock's microseconds, so that no new task is mistaken for one of those.
 */
static bool find_next_task(struct db *db, int64_t *next_task, struct error *error) {
    return db_int(db,
                  SQL("SELECT greatest(max(id) + 1,"
                      "  (extract(epoch FROM clock_timestamp()) * 1e6)::bigint) FROM tasks"),
                  next_task, error);
}

bool db_queue_reset(struct db *db, int64_t *next_task, struct error *error) {
    return db_script(db,
                     "UPDATE tasks SET state = 'expired', finished_at = now()"
                     "  WHERE state = 'leased';"
                     "UPDATE workers SET state = 'gone' WHERE state <> 'gone';"
                     "UPDATE cards SET state = 'offline', trials_per_second = 0"
                     "  WHERE state <> 'offline';"
                     "DELETE FROM workers w WHERE seen_at < now() - interval '30 days'"
                     "  AND NOT EXISTS (SELECT FROM cards WHERE worker_id = w.id)",
                     error) &&
           find_next_task(db, next_task, error);
}

json_t *db_queue_roster(struct db *db, struct error *error) {
    return db_row(
        db,
        SQL("WITH abandoned AS (UPDATE campaigns SET state = 'paused'"
            "  WHERE state = 'running' AND follow_until < now() RETURNING id) "
            "SELECT (SELECT coalesce(json_agg(r ORDER BY campaign), '[]') FROM ("
            "    SELECT " TERMS " FROM campaigns c"
            "    WHERE state = 'running' AND id NOT IN (TABLE abandoned)) r) AS campaigns,"
            "  (SELECT coalesce(json_agg(id), '[]') FROM workers"
            "    WHERE drain_requested AND state <> 'gone') AS drain"),
        error);
}

json_t *db_queue_campaign(struct db *db, int64_t campaign, struct error *error) {
    return db_row(
        db,
        SQL("SELECT " TERMS ", c.request, c.progress, c.progress->'elapsed' AS elapsed,"
            "  (SELECT json_agg(json_build_object('job', j.id, 'built_in', k.built_in,"
            "      'files', k.files, 'space', j.space, 'environment', v.details,"
            "      'fingerprint', v.fingerprint, 'pinned', j.pinned,"
            "      'problems', (SELECT json_agg(q ORDER BY q.id) FROM (SELECT p.id, p.problem,"
            "          json_agg(json_build_object('id', e.id, 'batch', e.batch) ORDER BY e.batch)"
            "          AS cells"
            "        FROM job_cells u JOIN cells e ON e.id = u.cell_id"
            "          JOIN problems p ON p.id = e.problem_id"
            "        WHERE u.job_id = j.id GROUP BY p.id) q)) ORDER BY j.id)"
            "    FROM jobs j JOIN kernels k ON k.hash = j.kernel_hash"
            "      LEFT JOIN environments v ON v.id = j.environment_id"
            "    WHERE j.campaign_id = c.id) AS jobs "
            "FROM campaigns c WHERE c.id = $1 AND c.state = 'running'",
            sql_int(campaign)),
        error);
}

bool db_queue_progress(struct db *db, const json_t *record, struct error *error) {
    return db_run(db,
                  SQL("WITH stored AS (UPDATE campaigns SET progress = $3"
                      "  WHERE id = $1 AND resumes = $2 AND state IN ('running', 'paused')"
                      "  RETURNING id) "
                      "INSERT INTO campaign_progress (campaign_id, seconds, speedup, binaries) "
                      "SELECT id, ($3->'elapsed')::real, ($3->>'mean_speedup')::real,"
                      "  ($3->'binaries')::integer FROM stored "
                      "WHERE $4 AND jsonb_typeof($3->'mean_speedup') = 'number' "
                      "ON CONFLICT DO NOTHING",
                      sql_int(json_get_int(record, "campaign", 0)),
                      sql_int(json_get_int(record, "resumes", 0)),
                      sql_json(json_object_get(record, "progress")),
                      sql_bool(json_get_bool(record, "chart"))),
                  error);
}

bool db_queue_finish(struct db *db, const json_t *record, bool *ended, struct error *error) {
    int64_t count = 0;
    bool ok = db_change(db,
                        SQL("UPDATE campaigns SET state = $3, message = $4, finished_at = now() "
                            "WHERE id = $1 AND $2 IN (-1, resumes)"
                            "  AND state IN ('running', 'paused')",
                            sql_int(json_get_int(record, "campaign", 0)),
                            sql_int(json_get_int(record, "resumes", -1)),
                            sql_text(json_get_string(record, "state", NULL)),
                            sql_text(json_get_string(record, "message", NULL))),
                        &count, error);
    *ended = count > 0;
    return ok;
}

static bool change_each(struct db *db, const char *statement, const json_t *records,
                        struct error *error) {
    int64_t count = 0;
    return json_array_size(records) == 0 ||
           (db_change(db, SQL(statement, sql_json(records)), &count, error) &&
            ((size_t)count == json_array_size(records) ||
             error_set(error, ERROR_FAILED, "the leases in the database were changed by others")));
}

bool db_leases_grant(struct db *db, const json_t *records, struct error *error) {
    return change_each(db,
                       "INSERT INTO tasks (id, job_id, card_id, final, calibration, state) "
                       "SELECT task, job, c.id, final, calibration, 'leased' "
                       "FROM jsonb_to_recordset($1) AS r (task bigint, job integer, host text,"
                       "  uuid text, final boolean, calibration boolean)"
                       "  JOIN cards c USING (host, uuid)",
                       records, error);
}

bool db_leases_end(struct db *db, const json_t *records, struct error *error) {
    return change_each(db,
                       "UPDATE tasks t SET state = r.state, finished_at = now() "
                       "FROM jsonb_to_recordset($1) AS r (task bigint, state text) "
                       "WHERE t.id = r.task AND t.state = 'leased'",
                       records, error);
}

bool db_task_is_done(struct db *db, int64_t task, bool *done, struct error *error) {
    int64_t result = 0;
    bool ok = db_int(db, SQL("SELECT state = 'done' FROM tasks WHERE id = $1", sql_int(task)),
                     &result, error);
    *done = result;
    return ok;
}
