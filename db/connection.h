/* What db.c, query.c and migrate.c share. */
#pragma once

#include "db/db.h"

#include <libpq-fe.h>

/* The live connection, made anew if it was lost outside a transaction. */
PGconn *db_connection(struct db *db, struct error *error);
/* Turns a failed result (NULL: the connection's own failure) into an error. Returns false. */
bool db_fail(struct db *db, const PGresult *result, struct error *error);

MUST_CHECK bool db_migrate(struct db *db, struct error *error);
MUST_CHECK bool db_require_current_schema(struct db *db, struct error *error);
