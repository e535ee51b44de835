/* The past of cells, as `history` shows it. Each result is a new reference. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* `wanted` is [{"kernel", "problem", "batches"?}]. Gives the ids of the cells that it names, and of
 * the imported cells that serve them. */
json_t *db_find_cells(struct db *db, const json_t *wanted, struct error *error);
/* Decisions and imports, oldest first. `device_model` may be NULL. */
json_t *db_cell_winners(struct db *db, const json_t *cells, const char *device_model,
                        struct error *error);
/* The newest `limit` trials, oldest first. */
json_t *db_cell_trials(struct db *db, const json_t *cells, const char *device_model, int64_t limit,
                       struct error *error);
