/* Workers and their cards: joining, heartbeats, draining and leaving. */
#pragma once

#include "coordinator/core/state.h"

/* Visits every card. Workers must not join or leave meanwhile. */
#define FOR_EACH_CARD(core, name)                                                                  \
    for (size_t name##_host = 0; name##_host < (core)->worker_count; name##_host++)                \
        for (struct card *name = (core)->workers[name##_host]->cards,                              \
                         *name##_end = (name) + (core)->workers[name##_host]->card_count;          \
             (name) < name##_end; (name)++)

void fleet_hello(struct core *core, const struct message *message);
/* The worker that sent the message. A stranger gives NULL, and is asked to say hello. */
struct worker *fleet_sender(struct core *core, const struct message *message);
void fleet_heartbeat(struct core *core, struct worker *worker, const Wire__Heartbeat *heartbeat);
/* `ids` lists the workers that an operator wants drained. */
void fleet_drain(struct core *core, const json_t *ids);
/* The coordinator itself stood still for this long, which is no fault of the workers. */
void fleet_excuse(struct core *core, double seconds);
void fleet_expire(struct core *core);
/* `lost`: it vanished, so one of its tasks may have killed it. */
void fleet_remove(struct core *core, struct worker *worker, bool lost);
/* Tells workers of revoked tasks, and stores the workers that changed. */
void fleet_report(struct core *core);

struct card *worker_card(struct worker *worker, const char *uuid);
/* NULL if the card was never asked about the job. */
struct post *card_post(const struct card *card, const struct job *job);
void card_forget(struct card *card, const struct job *job);
/* Whether it may be given anything at all. */
bool card_available(const struct card *card);
