/* How leases end: results are fenced, acknowledged and passed on, and undone work waits again. */
#pragma once

#include "coordinator/core/lease.h"

void results_receive(struct core *core, struct worker *worker, const Wire__Envelope *envelope);
/* Accepts or discards the results that waited for a verdict on their card's pace. */
void results_release(struct core *core);

/* Closes and frees the lease, and tells the search or the final that it belonged to. */
void lease_end(struct core *core, struct lease *lease, enum lease_ending ending);
void leases_revoke(struct core *core, const struct job *job);
/* Only one card's, and not those whose result has arrived. */
void leases_revoke_running(struct core *core, struct card *card, const struct job *job);
