/* The dashboard's questions, each a file NAME.sql in this folder. In a file, `:name` is a member of
 * `arguments` (NULL if absent), and `@name` is another file in brackets. Results are new
 * references.
 */
#pragma once

#include "db/db.h"

#include <jansson.h>

json_t *db_dashboard_rows(struct db *db, const char *name, const json_t *arguments,
                          struct error *error);
/* {"total", "limit", "offset", "items"}, for the arguments "limit" and "offset". Where a file has a
 * second statement after a semicolon, that runs only for the rows of the page, which it knows as
 * `page`, and adds its columns to them. A file that names `:limit` finds its page itself, and gives
 * the column `total`. */
json_t *db_dashboard_page(struct db *db, const char *name, const json_t *arguments,
                          struct error *error);
