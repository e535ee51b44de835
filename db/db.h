/* A PostgreSQL connection, for one thread at a time. SQL is written only in this folder. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

struct db;

/* Connects and applies pending migrations. A lost or refused connection is ERROR_UNAVAILABLE,
 * here and in every query; the next query outside a transaction reconnects. */
struct db *db_open(const char *uri, struct error *error);
/* Never migrates, and the server refuses every write. The schema must be this program's. */
struct db *db_open_read_only(const char *uri, struct error *error);
/* Neither migrates nor looks at the schema. */
struct db *db_connect(const char *uri, struct error *error);
void db_close(struct db *db);

/* Transactions nest; the outermost one decides. */
MUST_CHECK bool db_begin(struct db *db, struct error *error);
/* Commits if `ok`, else rolls back and leaves `error` alone. Returns whether it committed. */
MUST_CHECK bool db_end(struct db *db, bool ok, struct error *error);

/* Grows with each reconnection, which loses session locks and subscriptions. */
uint64_t db_generation(const struct db *db);
/* Whether the last connection led to a standby. A writer settles for one only if the address names
 * no primary that answers. */
bool db_is_standby(const struct db *db);
/* Readable when a notification arrives or the server goes away; -1 while disconnected. */
int db_socket(const struct db *db);
/* Subscribes this connection to a channel of `pg_notify`. */
MUST_CHECK bool db_listen(struct db *db, const char *channel, struct error *error);
/* Takes the notifications that have arrived, without waiting. Queries read the socket too, so
 * call this before each poll. */
MUST_CHECK bool db_take_notifications(struct db *db, bool *any, struct error *error);
