/* The search's warm start. */
#pragma once

#include "coordinator/core/state.h"

/* Gives each cell the winners, at the nearest batch size, of the problems most like its own. */
void hints_find_nearby(struct job *job, const struct earlier_winner *winners, size_t count);
/* Hints each searched cell's default, then its current and shipped entries, then what won on the
 * nearest cells of earlier campaigns and imports. */
void hints_give(struct job *job);
