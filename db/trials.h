/* Writing trials in bulk, and reading them back to rebuild a search. */
#pragma once

#include "common/base/text.h"
#include "common/records/job.h"
#include "db/db.h"

/* NAN, a NULL text and a 0 config are unknown. */
struct trial_row {
    int64_t task, ordinal, job, environment, cell, config, batch;
    bool final, disturbed;
    enum trial_status status;
    const char *message, *throttle, *reference;
    const double *samples_us;
    size_t sample_count;
    double checks, eager_us, error, compile_seconds;
    double registers, spill_bytes, local_bytes;
    double clock_mhz, temperature_c, power_w, other_processes;
};

void db_trials_add(struct text *rows, const struct trial_row *row);
MUST_CHECK bool db_trials_write(struct db *db, const struct text *rows, struct error *error);

/* Fills the history's `configs` with the explore trials in its job's environment: the job's own,
 * and those of earlier campaigns with the same request, which may have ended early. */
MUST_CHECK bool db_trials_read(struct db *db, struct arena *arena, struct job_history *history,
                               struct error *error);
