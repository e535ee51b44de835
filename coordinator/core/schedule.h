/* Sharing the cards among campaigns. */
#pragma once

#include "coordinator/core/state.h"

/* Advances every job and fills every card's queue. `gap` is the time since the last call. */
void schedule(struct core *core, double gap);
