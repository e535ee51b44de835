#include "db/address.h"
#include "db/connection.h"
#include "db/query.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/process.h"

#include <assert.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* How long a statement may be silent before the server is pinged, and before SIGINT ends the wait.
 */
static const double PING_AFTER_SECONDS = 5, INTERRUPT_AFTER_SECONDS = 3;

static enum error_kind kind_of_state(const char *state) {
    /* Connection, rollback, resources, shutdown, lock timeout, and a standby after a failover. */
    static const char *const passing[] = {"08", "40", "53", "57", "55P03", "25006"};
    for (size_t i = 0; i < ARRAY_LENGTH(passing); i++)
        if (text_starts_with(state, passing[i]))
            return ERROR_UNAVAILABLE;
    if (text_starts_with(state, "22") || text_starts_with(state, "54"))
        return ERROR_INPUT;
    return text_equal(state, "42501") ? ERROR_DENIED : ERROR_FAILED;
}

/* `result` is NULL when the connection itself failed. */
static bool fail(struct db *db, const PGresult *result, struct error *error) {
    const char *state = result ? PQresultErrorField(result, PG_DIAG_SQLSTATE) : NULL;
    if (state && PQstatus(db->connection) == CONNECTION_OK)
        error_set(error, kind_of_state(state), "database: %s",
                  PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
    else
        error_set(error, ERROR_UNAVAILABLE, "lost the database: %s",
                  PQerrorMessage(db->connection));
    address_join_lines(error->message);
    return false;
}

static void disconnect(struct db *db) {
    PQfinish(db->connection);
    db->connection = NULL;
}

/* Asks which kind of server the connection leads to. A pooler announces a process id of its own. */
static bool inspect_server(struct db *db, struct error *error) {
    int64_t process = 0, standby = 0;
    bool ok = db_int(db, SQL("SELECT pg_backend_pid()"), &process, error) &&
              db_int(db, SQL("SELECT pg_is_in_recovery()"), &standby, error);
    db->may_be_shared = process != PQbackendPID(db->connection);
    db->standby = standby;
    return ok;
}

/* A writer that has met a standby looks for the primary. If there is none it stays, and can read.
 */
static bool prefer_primary(struct db *db, struct error *error) {
    struct error ignored;
    PGconn *primary =
        db->standby && !db->read_only ? address_connect(db->uri, true, &ignored) : NULL;
    if (!primary)
        return true;
    disconnect(db);
    db->connection = primary;
    return inspect_server(db, error);
}

bool db_configure_session(struct db *db, struct error *error) {
    /* PgBouncer keeps these two apart for each client. It would pass any other on to strangers. */
    if (!db_script(db, "SET timezone = 'UTC'; SET datestyle = 'ISO'", error))
        return false;
    return db->may_be_shared ||
           (db_script(db,
                      "SET jit = off; SET extra_float_digits = 1;"
                      "SET default_transaction_isolation = 'read committed'",
                      error) &&
            (!db->read_only || db_script(db, "SET default_transaction_read_only = on", error)));
}

static bool connect_to_server(struct db *db, struct error *error) {
    disconnect(db);
    if ((db->connection = address_connect(db->uri, false, error)) && inspect_server(db, error) &&
        prefer_primary(db, error) && db_configure_session(db, error)) {
        db->generation++;
        return true;
    }
    disconnect(db);
    return false;
}

PGconn *db_connection(struct db *db, struct error *error) {
    if (PQstatus(db->connection) == CONNECTION_OK)
        return db->connection;
    if (db->depth > 0) {
        error_set(error, ERROR_UNAVAILABLE, "lost the database during a transaction");
        return NULL;
    }
    return connect_to_server(db, error) ? db->connection : NULL;
}

/* libpq's own waits outlast signals, and a paused server's kernel still answers keepalives. A
 * statement may rightly take long, so only a server that ignores a ping is given up. */
static bool await_result(struct db *db, struct error *error) {
    double heard_at = clock_now();
    bool heard = false;
    for (int unsent; (unsent = PQflush(db->connection)) || PQisBusy(db->connection);) {
        struct pollfd server = {PQsocket(db->connection), POLLIN | (unsent ? POLLOUT : 0)};
        /* A read may leave the rest of a TLS record in OpenSSL's buffer, which poll cannot see. So
         * we read after every poll, and do not sleep in the one that follows new data. */
        heard = unsent >= 0 && poll(&server, 1, heard ? 0 : 250) > 0;
        if (unsent < 0 || !PQconsumeInput(db->connection))
            return fail(db, NULL, error);
        if (heard) {
            heard_at = clock_now();
        } else if (stop_signals_urgent() && clock_now() > heard_at + INTERRUPT_AFTER_SECONDS) {
            return error_set(error, ERROR_UNAVAILABLE, "interrupted while the database was silent");
        } else if (clock_now() > heard_at + PING_AFTER_SECONDS) {
            if (address_ping(db->uri, db->connection) == PQPING_NO_RESPONSE)
                return error_set(error, ERROR_UNAVAILABLE, "lost the database: it does not answer");
            heard_at = clock_now();
        }
    }
    return true;
}

PGresult *db_result(struct db *db, bool sent, struct error *error) {
    PGresult *last = NULL, *next;
    bool alive = sent || fail(db, NULL, error);
    while (alive && PQresultStatus(last) != PGRES_COPY_IN && (alive = await_result(db, error)) &&
           (next = PQgetResult(db->connection))) {
        PQclear(last);
        last = next;
    }
    ExecStatusType status = PQresultStatus(last);
    if (!alive)
        disconnect(db);
    else if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_COPY_IN)
        return last;
    else
        fail(db, last, error);
    /* A write was refused, so the next statement looks for the primary again. */
    if (db->standby && !db->read_only &&
        text_equal(PQresultErrorField(last, PG_DIAG_SQLSTATE), "25006"))
        disconnect(db);
    PQclear(last);
    return NULL;
}

static struct db *open_with(const char *uri, bool read_only,
                            bool (*prepare)(struct db *, struct error *), struct error *error) {
    if (!address_check(uri, error))
        return NULL;
    struct db *db = xcalloc(1, sizeof *db);
    db->uri = xstrdup(uri);
    db->read_only = read_only;
    db_set_transaction_start(db, read_only ? "BEGIN READ ONLY"
                                           : "BEGIN ISOLATION LEVEL READ COMMITTED");
    if (connect_to_server(db, error) && (!prepare || prepare(db, error)))
        return db;
    db_close(db);
    return NULL;
}

struct db *db_open(const char *uri, struct error *error) {
    return open_with(uri, false, db_migrate, error);
}

struct db *db_open_read_only(const char *uri, struct error *error) {
    return open_with(uri, true, db_require_current_schema, error);
}

struct db *db_connect(const char *uri, struct error *error) {
    return open_with(uri, false, NULL, error);
}

void db_close(struct db *db) {
    if (!db)
        return;
    disconnect(db);
    free(db->uri);
    free(db->begin);
    free(db);
}

void db_set_transaction_start(struct db *db, const char *script) {
    free(db->begin);
    db->begin = xasprintf("%s; SET LOCAL jit = off; SET LOCAL extra_float_digits = 1", script);
}

bool db_begin(struct db *db, struct error *error) {
    if (db->depth == 0) {
        if (!db_script(db, db->begin, error)) {
            /* A setting that failed after BEGIN would leave the transaction open. */
            disconnect(db);
            return false;
        }
        db->doomed = false;
    }
    db->depth++;
    return true;
}

bool db_end(struct db *db, bool ok, struct error *error) {
    assert(db->depth > 0);
    db->doomed |= !ok;
    if (db->depth > 1) {
        db->depth--;
        return ok;
    }
    /* COMMIT of a failed transaction reports success, and rolls back. */
    if (ok && (db->doomed || PQtransactionStatus(db->connection) == PQTRANS_INERROR))
        ok = error_set(error, ERROR_FAILED, "database: a part of the transaction failed");
    struct error ignored;
    if (ok)
        ok = db_script(db, "COMMIT", error);
    else if (!db_script(db, "ROLLBACK", &ignored))
        disconnect(db);
    db->depth = 0;
    return ok;
}

uint64_t db_generation(const struct db *db) {
    return db->generation;
}

bool db_is_standby(const struct db *db) {
    return db->standby;
}

int db_socket(const struct db *db) {
    return PQstatus(db->connection) == CONNECTION_OK ? PQsocket(db->connection) : -1;
}

bool db_listen(struct db *db, const char *channel, struct error *error) {
    assert(!strchr(channel, '"'));
    char *statement = xasprintf("LISTEN \"%s\"", channel);
    bool ok = db_script(db, statement, error);
    free(statement);
    return ok;
}

bool db_take_notifications(struct db *db, bool *any, struct error *error) {
    *any = false;
    PGconn *connection = db_connection(db, error);
    if (!connection)
        return false;
    if (!PQconsumeInput(connection))
        return fail(db, NULL, error);
    for (PGnotify *notification; (notification = PQnotifies(connection));) {
        *any = true;
        PQfreemem(notification);
    }
    return true;
}
