/* The ids of problems and configs. Each row is made on first use, and never removed. */
#pragma once

#include "db/db.h"

#include <jansson.h>

MUST_CHECK bool db_intern_problem(struct db *db, const char *kernel, const json_t *problem,
                                  int64_t *id, struct error *error);
MUST_CHECK bool db_intern_config(struct db *db, const json_t *config, int64_t *id,
                                 struct error *error);
/* Makes the rows of an array of configs. */
MUST_CHECK bool db_store_configs(struct db *db, const json_t *configs, struct error *error);
/* A new array of the ids in `problems`, and of all problems whose kernel is one of theirs and among
 * the names in `kernels`. */
json_t *db_problems_with_kin(struct db *db, const json_t *problems, const json_t *kernels,
                             struct error *error);
