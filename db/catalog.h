/* The ids of problems and configs. Each row is made on first use, and never removed. */
#pragma once

#include "db/db.h"

#include <jansson.h>

MUST_CHECK bool db_intern_problem(struct db *db, const char *kernel, const json_t *problem,
                                  int64_t *id, struct error *error);
MUST_CHECK bool db_intern_config(struct db *db, const json_t *config, int64_t *id,
                                 struct error *error);
