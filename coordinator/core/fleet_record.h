/* A worker and its cards, as the database keeps them. */
#pragma once

#include "coordinator/core/state.h"

/* Also starts a new count of each card's trials. */
void fleet_record(struct core *core, struct worker *worker, bool gone);
