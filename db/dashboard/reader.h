/* The dashboard's connections, which cannot write. */
#pragma once

#include "db/db.h"

/* Prepares an embedded database, and gives the address of a role that can only read it. The caller
 * frees. */
char *db_reader_create(const char *embedded_uri, struct error *error);
/* A read-only session, whose queries belong between `db_begin` and `db_end`. A role that has the
 * right to write gives it up where PostgreSQL lets it; `could_write` says that it did not. */
struct db *db_reader_open(const char *uri, bool *could_write, struct error *error);
