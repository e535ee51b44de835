#include "db/connection.h"
#include "db/query.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/process.h"

#include <assert.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* Of silence during a statement: before the server is pinged, and before SIGINT ends the wait. */
static const double PING_AFTER_SECONDS = 5, INTERRUPT_AFTER_SECONDS = 3;

/* The address comes after these defaults, so it overrides them. They find a dead host in 30 s. */
static const char *const SETTING_NAMES[] = {
    "connect_timeout",  "keepalives_idle",  "keepalives_interval",
    "keepalives_count", "tcp_user_timeout", "fallback_application_name",
    "dbname",           "client_encoding",  NULL};
#define SETTING_VALUES(uri)                                                                        \
    ((const char *const[]){stop_signals_seen() ? "3" : "20", "15", "5", "3", "30000", "tunefleet", \
                           (uri), "UTF8", NULL})

struct db {
    char *uri;
    bool read_only;
    PGconn *connection;
    uint64_t generation;
    int depth;   /* of transactions */
    bool doomed; /* an inner transaction failed */
};

/* libpq's messages span lines; ours are one. */
static void join_lines(char *message) {
    char *out = message;
    for (const char *in = message; *in; in++) {
        bool blank = *in == '\n' || *in == '\t' || *in == ' ';
        if (!blank)
            *out++ = *in;
        else if (out > message && out[-1] != ' ')
            *out++ = ' ';
    }
    if (out > message && out[-1] == ' ')
        out--;
    *out = '\0';
}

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
    join_lines(error->message);
    return false;
}

/* libpq quotes what it cannot parse, and takes the rest of a password with a bare '@' or '/' for
 * a host or a database. Both would put a password in a message. */
static bool check_uri(const char *uri, struct error *error) {
    PQconninfoOption *options = PQconninfoParse(uri, NULL);
    if (!options)
        return error_set(error, ERROR_INPUT,
                         "the database address is neither postgresql://USER@HOST/NAME nor "
                         "\"host=HOST dbname=NAME\"");
    bool split = false;
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        bool place = text_equal(option->keyword, "host") || text_equal(option->keyword, "port") ||
                     text_equal(option->keyword, "dbname");
        split |= place && option->val && option->val[0] != '/' && strchr(option->val, '@');
    }
    PQconninfoFree(options);
    if (split && strstr(uri, "://"))
        return error_set(error, ERROR_INPUT,
                         "the database address has a stray '@': in a password, write '@' as %%40 "
                         "and '/' as %%2F");
    return true;
}

static void log_notice(void *unused, const char *message) {
    (void)unused;
    log_debug("database: %.*s", (int)strcspn(message, "\n"), message);
}

static void disconnect(struct db *db) {
    PQfinish(db->connection);
    db->connection = NULL;
}

static bool connect_to_server(struct db *db, struct error *error) {
    disconnect(db);
    db->connection = PQconnectdbParams(SETTING_NAMES, SETTING_VALUES(db->uri), 1);
    if (PQstatus(db->connection) != CONNECTION_OK || PQsetnonblocking(db->connection, 1) != 0) {
        error_set(error, ERROR_UNAVAILABLE, "cannot reach the database: %s",
                  PQerrorMessage(db->connection));
        join_lines(error->message);
        disconnect(db);
        return false;
    }
    PQsetNoticeProcessor(db->connection, log_notice, NULL);
    char *settings = xasprintf("SET timezone = 'UTC'; SET datestyle = 'ISO'; SET jit = off;"
                               "SET extra_float_digits = 1;"
                               "SET default_transaction_isolation = 'read committed';%s",
                               db->read_only ? "SET default_transaction_read_only = on" : "");
    bool ok = db_script(db, settings, error);
    free(settings);
    if (ok)
        db->generation++;
    else
        disconnect(db);
    return ok;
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

PGPing db_ping(const char *uri) {
    return PQpingParams(SETTING_NAMES, SETTING_VALUES(uri), 1);
}

/* libpq's own waits outlast signals, and a paused server's kernel still answers keepalives. A
 * statement may rightly take long, so only a server that ignores a ping is given up. */
static bool await_result(struct db *db, struct error *error) {
    double heard_at = clock_now();
    for (int unsent; (unsent = PQflush(db->connection)) || PQisBusy(db->connection);) {
        struct pollfd server = {PQsocket(db->connection), POLLIN | (unsent ? POLLOUT : 0)};
        if (unsent < 0 || poll(&server, 1, 250) > 0) {
            if (unsent < 0 || !PQconsumeInput(db->connection))
                return fail(db, NULL, error);
            heard_at = clock_now();
        } else if (stop_signals_urgent() && clock_now() > heard_at + INTERRUPT_AFTER_SECONDS) {
            return error_set(error, ERROR_UNAVAILABLE, "interrupted while the database was silent");
        } else if (clock_now() > heard_at + PING_AFTER_SECONDS) {
            if (db_ping(db->uri) == PQPING_NO_RESPONSE)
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
    PQclear(last);
    return NULL;
}

static struct db *open_with(const char *uri, bool read_only,
                            bool (*prepare)(struct db *, struct error *), struct error *error) {
    if (!check_uri(uri, error))
        return NULL;
    struct db *db = xcalloc(1, sizeof *db);
    db->uri = xstrdup(uri);
    db->read_only = read_only;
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
    free(db);
}

bool db_begin(struct db *db, struct error *error) {
    if (db->depth == 0) {
        if (!db_script(db, "BEGIN", error))
            return false;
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
