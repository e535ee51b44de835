/* A job in its environment: what is known of its cells already, and how they end. */
#pragma once

#include "common/records/job.h"
#include "db/db.h"

/* Also gives the job the decisions of equal work that was done in that environment before. Needs a
 * transaction. */
MUST_CHECK bool db_job_bind(struct db *db, const struct job_binding *binding, struct error *error);
/* Of a bound job. */
MUST_CHECK bool db_job_history(struct db *db, int64_t job, struct arena *arena,
                               struct job_history *history, struct error *error);
/* Each replaces its cell's earlier outcome. The trials of their configs must have been stored. */
MUST_CHECK bool db_job_outcomes(struct db *db, const struct cell_outcome *outcomes, size_t count,
                                struct error *error);
