/* Tells session pooling from transaction pooling, which a pooler does not announce. */
#include "db/connection.h"
#include "db/query.h"

enum {
    QUESTIONS = 16
};

/* Two clients ask which server process answers them. Under session pooling each keeps its own.
 * Each asks twice in a row, so that a pooler which rotates two processes is found as well. */
static bool shares_sessions(struct db *first, struct db *second, bool *shared,
                            struct error *error) {
    struct db *clients[] = {first, second};
    int64_t seen[2] = {0};
    *shared = false;
    for (int question = 0; question < QUESTIONS && !*shared; question++) {
        int asker = question / 2 % 2;
        int64_t process;
        if (!db_int(clients[asker], SQL("SELECT pg_backend_pid()"), &process, error))
            return false;
        *shared = process == seen[!asker] || (seen[asker] && process != seen[asker]);
        seen[asker] = process;
    }
    return true;
}

bool db_require_own_session(struct db *db, struct error *error) {
    if (!db_connection(db, error))
        return false;
    if (!db->may_be_shared)
        return true;
    struct db *other = db_connect(db->uri, error);
    bool shared;
    bool ok = other && shares_sessions(db, other, &shared, error);
    db_close(other);
    if (!ok)
        return false;
    if (shared)
        return error_set(error, ERROR_INPUT,
                         "the database is behind transaction pooling, where the coordinator's lock "
                         "would pass to other clients and two coordinators could lead. Connect to "
                         "PostgreSQL itself, or set pool_mode = session for this database");
    db->may_be_shared = false;
    return db_configure_session(db, error);
}
