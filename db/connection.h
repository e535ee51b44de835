/* The connection as the files of this folder see it. */
#pragma once

#include "db/db.h"

#include <libpq-fe.h>

enum {
    DB_OLDEST_MAJOR = 13
};

/* The live connection, made anew if it was lost outside a transaction. */
PGconn *db_connection(struct db *db, struct error *error);
/* Waits for the last result of what was just `sent`, or for the start of a COPY. NULL unless it
 * is a success. The caller clears it. */
PGresult *db_result(struct db *db, bool sent, struct error *error);
/* With the timeout of a connection. */
PGPing db_ping(const char *uri);

MUST_CHECK bool db_migrate(struct db *db, struct error *error);
MUST_CHECK bool db_require_current_schema(struct db *db, struct error *error);
