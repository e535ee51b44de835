/* The job of a race (common/kernel/race.h). It has no search: its finals hold the implementations
 * that the surveyed card lists, among them the winners of the campaign's other kernels. */
#pragma once

#include "coordinator/core/state.h"

/* Whether a job that may supply a candidate has yet to end. */
bool race_waits(const struct job *job);
size_t race_candidate_count(const struct cell *cell);
/* NULL for a kernel that has no winner for the cell, and for one that the current entry is. */
struct candidate *race_candidate(struct job *job, const struct cell *cell, size_t index);
/* The candidate as an entry, which says whether it may run outside a graph. */
struct candidate *race_entry(struct job *job, const struct candidate *candidate, bool graphs_only);
