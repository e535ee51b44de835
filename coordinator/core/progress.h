/* A campaign's progress, as `status` shows it. */
#pragma once

#include "coordinator/core/state.h"

void progress_report(struct core *core, struct campaign *campaign, bool finished);
/* How long the job's remaining finals should take. */
double progress_finals_seconds(const struct core *core, const struct job *job);
