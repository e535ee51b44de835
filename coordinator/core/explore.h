/* The explore phase: the search's proposals become tasks, and their trials go back to it. */
#pragma once

#include "coordinator/core/lease.h"

/* Starts a search over the cells that are not settled by reuse or by a recheck. */
void explore_begin(struct job *job);
void explore_free(struct job *job);
/* Whether finals may begin while the last binaries are still being timed. */
bool explore_may_overlap_finals(const struct job *job);
/* Gives up the last few probes if their overlong compiles are all that the job waits for. Returns
 * whether it did; their leases must then be revoked. */
bool explore_drop_stragglers(const struct core *core, struct job *job);
void explore_result(struct core *core, const struct lease *lease, const Wire__Result *result);
void explore_lease_ended(struct core *core, const struct lease *lease, enum lease_ending ending);
/* The worker's binaries have gone with it. */
void explore_forget_worker(struct job *job, const struct worker *worker);
