/* The configs that gave wrong results. */
#pragma once

#include "common/records/job.h"
#include "db/db.h"

/* The trials of their configs must have been stored. */
MUST_CHECK bool db_wrong_add(struct db *db, const struct wrong_config *wrongs, size_t count,
                             struct error *error);
/* Confirms what the job's search found wrong on the cells that another config has won. */
MUST_CHECK bool db_wrong_confirm(struct db *db, int64_t job, struct error *error);
/* Fills the history's `wrongs`. */
MUST_CHECK bool db_wrong_read(struct db *db, struct arena *arena, struct job_history *history,
                              struct error *error);
