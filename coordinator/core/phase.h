/* The order of a job's phases. No other file changes a job's phase.
 *
 *     survey -> loading -> recheck -> explore -> final -> done
 *
 * Every job passes through the recheck, where only `tunefleet recheck` has anything to do. A job
 * with no open cell left goes from there to its end. */
#pragma once

#include "coordinator/core/state.h"

/* Ends the survey: binds the job to the card's environment, and asks for its history there. */
void phase_bind(struct core *core, const struct assignment *surveyor);
/* Ends the loading: the job goes on from what the database holds. */
void phase_resume(struct core *core, const struct job_history *history);
/* Enters the next phase if the recheck, the search or the finals are over. */
void phase_advance(struct core *core, struct job *job);
