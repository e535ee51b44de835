#include "db/address.h"

#include "common/base/log.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <string.h>

/* Later settings override earlier ones, and NULL sets nothing. So the address ("dbname") can change
 * the defaults before it, which find a dead host in 30 s. */
static const char *const SETTING_NAMES[] = {"connect_timeout",
                                            "keepalives_idle",
                                            "keepalives_interval",
                                            "keepalives_count",
                                            "tcp_user_timeout",
                                            "fallback_application_name",
                                            "target_session_attrs",
                                            "dbname",
                                            "client_encoding",
                                            "host",
                                            "hostaddr",
                                            "port",
                                            NULL};
#define SETTING_VALUES(uri, target, connection)                                                    \
    ((const char *const[]){stop_signals_seen() ? "3" : "20", "15", "5", "3", "30000", "tunefleet", \
                           (target), (uri), "UTF8", PQhost(connection), PQhostaddr(connection),    \
                           PQport(connection), NULL})

void address_join_lines(char *message) {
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

/* libpq quotes what it cannot parse, and takes the rest of a password with a bare '@' or '/' for
 * a host or a database. Both would put a password in a message. */
bool address_check(const char *uri, struct error *error) {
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

PGconn *address_connect(const char *uri, bool writable, struct error *error) {
    PGconn *connection = PQconnectdbParams(
        SETTING_NAMES, SETTING_VALUES(uri, writable ? "read-write" : NULL, NULL), 1);
    if (PQstatus(connection) == CONNECTION_OK && PQsetnonblocking(connection, 1) == 0) {
        PQsetNoticeProcessor(connection, log_notice, NULL);
        return connection;
    }
    error_set(error, ERROR_UNAVAILABLE, "cannot reach the database: %s",
              PQerrorMessage(connection));
    address_join_lines(error->message);
    PQfinish(connection);
    return NULL;
}

PGPing address_ping(const char *uri, const PGconn *connection) {
    return PQpingParams(SETTING_NAMES, SETTING_VALUES(uri, NULL, connection), 1);
}
