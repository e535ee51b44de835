#include "db/queue.h"

#include "db/connection.h"
#include "db/query.h"

/* An advisory lock's two halves; the first spells "tune". */
#define LOCK_CLASS "1953853029"
#define LOCK_OBJECT "1"
#define CHANNEL "tunefleet_roster"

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
