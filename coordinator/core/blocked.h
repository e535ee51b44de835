/* Why no card serves a job. */
#pragma once

#include "coordinator/core/state.h"

/* A sentence that the caller frees, or NULL while a card serves the job or has yet to answer.
 * Sets `*refused` if waiting will not help, because every card of the pool is unfit. */
char *blocked_reason(const struct core *core, const struct job *job, bool *refused);
