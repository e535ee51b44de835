/* Asking cards about a job, and binding the job to one environment. */
#pragma once

#include "coordinator/core/state.h"

/* Sends the surveys that are due. */
void survey_cards(struct core *core, struct job *job);
void survey_take_offer(struct core *core, struct worker *worker, const Wire__Offer *offer);
/* The card gave a task back. It gets no more until, after a pause, it has offered again. */
void survey_again(struct core *core, struct card *card, const struct job *job, const char *why);
/* The card's post, if it is available and has the job's environment. */
struct post *survey_serving(const struct card *card, const struct job *job);
/* Whether the card is of the campaign's pool, and of the device that it asked for. */
bool survey_wanted(const struct card *card, const struct campaign *campaign);
/* Whether the card's offer rules it out, for the job's binding or the campaign's device model. */
bool survey_mismatch(const struct post *post);
