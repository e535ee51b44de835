/* A query's rows as structs. Only this folder includes this. */
#pragma once

#include "common/kernel/row.h"
#include "db/query.h"

/* An array of a struct for each row, which `arena` owns with all that they point to, or NULL on
 * failure. Every column must have a member of its name. Other members are zero. */
void *db_structs(struct db *db, const struct sql *sql, const struct row_type *type,
                 struct arena *arena, size_t *count, struct error *error);
