/* A PostgreSQL connection. SQL is written only in this folder. */
#pragma once

#include "common/error.h"

struct db;

/* Connects and applies pending migrations. A lost or refused connection is ERROR_UNAVAILABLE,
 * here and in every query; the next query outside a transaction reconnects. */
struct db *db_open(const char *uri, struct error *error);
void db_close(struct db *db);

/* Transactions nest; the outermost one decides. */
MUST_CHECK bool db_begin(struct db *db, struct error *error);
/* Commits if `ok`, else rolls back and leaves `error` alone. Returns whether it committed. */
MUST_CHECK bool db_end(struct db *db, bool ok, struct error *error);
