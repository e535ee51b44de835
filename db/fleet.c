#include "db/fleet.h"

#include "db/query.h"

bool db_fleet_store(struct db *db, const json_t *worker, struct error *error) {
    return db_run(
        db,
        SQL("WITH w AS (INSERT INTO workers (id, host, pool, key_name, software, compile_slots,"
            "    state) SELECT id, host, pool, key_name, software, compile_slots, state"
            "  FROM jsonb_populate_record(NULL::workers, $1)"
            "  ON CONFLICT (id) DO UPDATE SET state = excluded.state, seen_at = now()"
            "  RETURNING id) "
            "INSERT INTO cards (host, uuid, worker_id, backend, device_model, device_name, driver,"
            "  simulated, state, reason, clock_mhz, temperature_c, power_w, throttle,"
            "  trials_per_second) "
            "SELECT $1->>'host', uuid, w.id, backend, device_model, device_name, driver, simulated,"
            "  state, reason, clock_mhz, temperature_c, power_w, throttle, trials_per_second "
            "FROM w, jsonb_populate_recordset(NULL::cards, $1->'cards') "
            "ON CONFLICT (host, uuid) DO UPDATE SET (worker_id, backend, device_model, device_name,"
            "  driver, simulated, state, reason, clock_mhz, temperature_c, power_w, throttle,"
            "  trials_per_second, seen_at) = (excluded.worker_id, excluded.backend,"
            "  excluded.device_model, excluded.device_name, excluded.driver, excluded.simulated,"
            "  excluded.state, excluded.reason, excluded.clock_mhz, excluded.temperature_c,"
            "  excluded.power_w, excluded.throttle, excluded.trials_per_second, now()) "
            /* Of two workers that see one card, the row is that of the one which holds it. */
            "WHERE cards.worker_id = excluded.worker_id OR cards.state = 'offline'"
            "  OR excluded.state NOT IN ('waiting', 'offline')",
            sql_json(worker)),
        error);
}

json_t *db_fleet_workers(struct db *db, struct error *error) {
    return db_rows(
        db,
        SQL("SELECT w.id AS worker, w.host, w.pool, w.key_name AS key, w.software, w.compile_slots,"
            "  CASE WHEN w.drain_requested THEN 'draining' ELSE w.state END AS state,"
            "  w.joined_at, w.seen_at,"
            "  (SELECT coalesce(json_agg(c ORDER BY uuid), '[]') FROM (SELECT uuid, backend,"
            "      device_model, device_name, driver, simulated, state, reason, clock_mhz,"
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
