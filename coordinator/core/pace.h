/* Finding cards that are slower than their peers. Where several cards serve a job, each times the
 * default config on the same few cells, and its results count only once it has kept pace. */
#pragma once

#include "coordinator/core/state.h"

/* Chooses the job's calibration cells. */
void pace_prepare(struct job *job);
/* Sets each serving card's `pace`, and grants the calibrations that are due. */
void pace_review(struct core *core, struct job *job);
void pace_result(struct core *core, const struct lease *lease, const Wire__Result *result);
