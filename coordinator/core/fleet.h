/* Workers and their cards: joining, heartbeats, draining and leaving. */
#pragma once

#include "coordinator/core/state.h"

void fleet_hello(struct core *core, const struct message *message);
/* The worker that sent the message. A stranger gives NULL, and is asked to say hello. */
struct worker *fleet_sender(struct core *core, const struct message *message);
void fleet_heartbeat(struct core *core, struct worker *worker, const Wire__Heartbeat *heartbeat);
void fleet_drain(struct core *core, const struct roster *roster);
/* Extends all leases by the time for which the coordinator itself stood still. */
void fleet_excuse(struct core *core, double seconds);
void fleet_expire(struct core *core);
/* `lost`: it vanished, so one of its tasks may have killed it. */
void fleet_remove(struct core *core, struct worker *worker, bool lost);
/* Tells workers of revoked tasks, and stores the workers that changed. */
void fleet_report(struct core *core);
