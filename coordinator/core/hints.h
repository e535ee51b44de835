/* The search's warm start. */
#pragma once

#include "coordinator/core/state.h"

/* Hints each searched cell's default, then its current and shipped entries, then what won on the
 * nearest cells of earlier campaigns and imports. */
void hints_give(struct job *job);
