/* Which work a card can take: its state, its queue, and its assignment to each job. */
#pragma once

#include "coordinator/core/state.h"

/* Visits every card. Workers must not join or leave meanwhile. */
#define FOR_EACH_CARD(core, name)                                                                  \
    for (size_t name##_host = 0; name##_host < (core)->worker_count; name##_host++)                \
        for (struct card *name = (core)->workers[name##_host]->cards,                              \
                         *name##_end = (name) + (core)->workers[name##_host]->card_count;          \
             (name) < name##_end; (name)++)

struct card *worker_card(struct worker *worker, const char *uuid);
bool worker_idle(const struct worker *worker);

/* Whether it may be given anything at all. */
bool card_available(const struct card *card);
/* False while stopping, and while the card's worker runs a suspect task alone. */
bool card_may_take(const struct core *core, const struct card *card);
/* Whether the card's queue, with `coming` seconds more, is short of the horizon. */
bool card_has_room(const struct core *core, const struct card *card, double coming);
/* Whether the card is of the campaign's pool, and of the device that it asked for. */
bool card_wanted(const struct card *card, const struct campaign *campaign);

/* NULL if the card was never asked about the job. */
struct assignment *card_assignment(const struct card *card, const struct job *job);
/* The card's assignment, if the card is available and has the job's environment. */
struct assignment *card_serving(const struct card *card, const struct job *job);
void card_forget(struct card *card, const struct job *job);
/* From a worker's `environment_json`. */
MUST_CHECK bool assignment_set_environment(struct assignment *assignment, const char *text,
                                           struct error *error);
/* Whether the card's offer rules it out, for the job's binding or the campaign's device model. */
bool assignment_mismatch(const struct assignment *assignment);
/* The card gets no more of the job's work until it has made a new offer, asked for at `ask_at`. */
void assignment_withdraw(struct assignment *assignment, const char *why, double ask_at);
