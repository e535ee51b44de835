/* The connection as the files of this folder see it. */
#pragma once

#include "db/db.h"

#include <libpq-fe.h>

enum {
    DB_OLDEST_MAJOR = 13
};

struct db {
    char *uri;
    char *begin; /* the statements that start a transaction */
    bool read_only;
    PGconn *connection;
    bool standby;
    bool may_be_shared; /* a pooler may give the server's session to others between transactions */
    uint64_t generation;
    int depth;   /* of transactions */
    bool doomed; /* an inner transaction failed */
};

/* The live connection, made anew if it was lost outside a transaction. */
PGconn *db_connection(struct db *db, struct error *error);
/* Waits for the last result of what was just `sent`, or for the start of a COPY. NULL unless it
 * is a success. The caller clears it. */
PGresult *db_result(struct db *db, bool sent, struct error *error);
/* Applies the settings that last for the session, as far as it is ours alone. */
MUST_CHECK bool db_configure_session(struct db *db, struct error *error);
/* `script` is a BEGIN and any SET LOCAL, which no pooler passes on to its other clients. */
void db_set_transaction_start(struct db *db, const char *script);
/* Fails with ERROR_INPUT behind a pooler that shares sessions between its clients. */
MUST_CHECK bool db_require_own_session(struct db *db, struct error *error);

MUST_CHECK bool db_migrate(struct db *db, struct error *error);
MUST_CHECK bool db_require_current_schema(struct db *db, struct error *error);
