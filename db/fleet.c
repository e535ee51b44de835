#include "db/fleet.h"

#include "db/rows.h"

#define ROW struct card_record
static const struct row_type CARD = ROW_TYPE(
    COLUMN(uuid), COLUMN(backend), COLUMN(device_model), COLUMN(device_name), COLUMN(driver),
    COLUMN(simulated), COLUMN(state), COLUMN(reason), COLUMN(throttle), COLUMN(clock_mhz),
    COLUMN(temperature_c), COLUMN(power_w), COLUMN(trials_per_second), COLUMN(toolchain));
#undef ROW
#define ROW struct task_record
static const struct row_type TASK = ROW_TYPE(COLUMN(id), COLUMN(job), COLUMN(host), COLUMN(uuid),
                                             COLUMN(state), COLUMN(final), COLUMN(calibration));
#undef ROW

#define CARD_STATE                                                                                 \
    "worker_id, backend, device_model, device_name, driver, simulated, state, reason, clock_mhz,"  \
    "temperature_c, power_w, throttle, trials_per_second, toolchain"

bool db_fleet_store(struct db *db, const struct worker_record *worker, struct error *error) {
    json_t *cards = rows_json(&CARD, worker->cards, worker->card_count);
    bool ok = db_run(
        db,
        SQL("WITH w AS (INSERT INTO workers (id, host, pool, key_name, software, compile_slots,"
            "    state) VALUES ($1, $2, $3, $4, $5, $6, $7)"
            "  ON CONFLICT (id) DO UPDATE SET state = excluded.state, seen_at = now()"
            "  RETURNING id),"
            "given AS (SELECT uuid, w.id AS worker_id, backend, device_model, device_name, driver,"
            "    simulated, state, reason, clock_mhz, temperature_c, power_w, throttle,"
            "    coalesce(trials_per_second, 0) AS trials_per_second, toolchain"
            "  FROM w, jsonb_populate_recordset(NULL::cards, $8)),"
            /* Not an upsert, which would use up an id each time. */
            "added AS (INSERT INTO cards (host, uuid, " CARD_STATE ")"
            "  SELECT $2, uuid, " CARD_STATE " FROM given g"
            "  WHERE NOT EXISTS (SELECT FROM cards WHERE host = $2 AND uuid = g.uuid)) "
            "UPDATE cards c SET seen_at = now(), (" CARD_STATE ") ="
            "  (SELECT " CARD_STATE " FROM given WHERE uuid = c.uuid) "
            "FROM given g WHERE c.host = $2 AND c.uuid = g.uuid"
            /* Of two workers that see one card, the row is that of the one which holds it. */
            "  AND (c.worker_id = g.worker_id OR c.state = 'offline'"
            "    OR g.state NOT IN ('waiting', 'offline'))",
            sql_text(worker->id), sql_text(worker->host), sql_text(worker->pool),
            sql_text(worker->key_name), sql_text(worker->software), sql_int(worker->compile_slots),
            sql_text(worker->state), sql_json(cards)),
        error);
    json_decref(cards);
    return ok;
}

static bool change_each(struct db *db, const char *statement, const struct task_record *tasks,
                        size_t count, struct error *error) {
    int64_t changed = 0;
    json_t *rows = rows_json(&TASK, tasks, count);
    bool ok = count == 0 || db_change(db, SQL(statement, sql_json(rows)), &changed, error);
    json_decref(rows);
    return ok &&
           ((size_t)changed == count ||
            error_set(error, ERROR_FAILED, "the leases in the database were changed by others"));
}

bool db_tasks_grant(struct db *db, const struct task_record *tasks, size_t count,
                    struct error *error) {
    return change_each(db,
                       "INSERT INTO tasks (id, job_id, card_id, final, calibration, state) "
                       "SELECT r.id, job, c.id, final, calibration, r.state "
                       "FROM jsonb_to_recordset($1) AS r (id bigint, job integer, host text,"
                       "  uuid text, state text, final boolean, calibration boolean)"
                       "  JOIN cards c USING (host, uuid)",
                       tasks, count, error);
}

bool db_tasks_end(struct db *db, const struct task_record *tasks, size_t count,
                  struct error *error) {
    return change_each(db,
                       "UPDATE tasks t SET state = r.state, finished_at = now(),"
                       "  (trials, failures, clock_mhz, temperature_c, pace_us) ="
                       "    (SELECT * FROM task_sums(t.id, t.calibration)) "
                       "FROM jsonb_to_recordset($1) AS r (id bigint, state text) "
                       "WHERE t.id = r.id AND t.state = 'leased'",
                       tasks, count, error);
}

bool db_task_is_done(struct db *db, int64_t task, bool *done, struct error *error) {
    int64_t result = 0;
    bool ok = db_int(db, SQL("SELECT state = 'done' FROM tasks WHERE id = $1", sql_int(task)),
                     &result, error);
    *done = result;
    return ok;
}

json_t *db_fleet_workers(struct db *db, struct error *error) {
    return db_rows(
        db,
        SQL("SELECT w.id AS worker, w.host, w.pool, w.key_name AS key, w.software, w.compile_slots,"
            "  CASE WHEN w.drain_requested THEN 'draining' ELSE w.state END AS state,"
            "  w.joined_at, w.seen_at,"
            "  (SELECT coalesce(json_agg(c ORDER BY uuid), '[]') FROM (SELECT uuid, backend,"
            "      device_model, device_name, driver, toolchain, simulated,"
            "      card_state(cards) AS state, reason, clock_mhz,"
            "      temperature_c, power_w, throttle, trials_per_second,"
            "      (SELECT count(*) FROM tasks WHERE card_id = cards.id AND state = 'leased')"
            "      AS tasks FROM cards WHERE worker_id = w.id) c) AS cards "
            "FROM workers w WHERE w.state <> 'gone' ORDER BY w.host, w.joined_at"),
        error);
}

json_t *db_fleet_drain(struct db *db, const char *id_or_host, struct error *error) {
    return db_rows(db,
                   SQL("UPDATE workers SET drain_requested = true "
                       "WHERE state <> 'gone' AND $1 IN (id, host) RETURNING id AS worker, host",
                       sql_text(id_or_host)),
                   error);
}

json_t *db_fleet_drain_card(struct db *db, const char *name, bool drained, struct error *error) {
    return db_rows(db,
                   SQL("WITH named AS (SELECT id, worker_id, host, uuid FROM cards"
                       "  WHERE $1 IN (uuid, host || '/' || uuid)),"
                       "changed AS (UPDATE cards SET drained = $2"
                       "  WHERE id IN (SELECT id FROM named) AND (SELECT count(*) FROM named) = 1) "
                       "SELECT worker_id AS worker, host, uuid AS card FROM named ORDER BY host",
                       sql_text(name), sql_bool(drained)),
                   error);
}
