/* Rebuilding a job from what the database holds for its environment. */
#pragma once

#include "coordinator/core/state.h"

/* Restores the cells and the counts. Returns whether the job's finals had begun. */
bool restore_job(struct job *job, const struct job_history *history);
/* Replays the stored trials into the search, and leaves a probe for each config with cells left. */
void restore_probes(struct job *job, const struct job_history *history);
