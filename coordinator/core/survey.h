/* Asking cards about a job, and binding the job to one environment. */
#pragma once

#include "coordinator/core/state.h"

/* Sends the surveys that are due. */
void survey_cards(struct core *core, struct job *job);
void survey_take_offer(struct core *core, struct worker *worker, const Wire__Offer *offer);
