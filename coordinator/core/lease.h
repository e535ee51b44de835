/* Leases: a task's orders, from the grant to the end. An id is used once, so a result that comes
 * after the end finds no lease and counts for nothing. */
#pragma once

#include "coordinator/core/state.h"

enum lease_ending {
    LEASE_DONE,
    LEASE_RETURNED, /* by its worker, or refused by us; the work waits again */
    LEASE_REVOKED,  /* the same, and the worker is told to drop it */
    LEASE_LOST,     /* with its worker, which counts against the work */
};

struct lease *lease_new(struct job *job, struct card *card, enum lease_kind kind);
/* The orders of one cell and batch size must follow each other. */
void lease_add_order(struct lease *lease, struct order order);
/* Takes over the lease, records it and sends its task. */
void lease_grant(struct core *core, struct lease *lease);
struct lease *lease_find(const struct worker *worker, uint64_t id);
/* Frees the lease. LEASE_DONE stores its `result`. */
void lease_end(struct core *core, struct lease *lease, enum lease_ending ending);
void leases_revoke(struct core *core, const struct job *job);

/* Work that was lost twice runs alone on its worker, so that the next loss is surely its own. */
bool losses_suspect(const struct losses *losses);
bool losses_exhausted(const struct losses *losses);
void losses_add(struct losses *losses, const struct lease *lease);
bool worker_idle(const struct worker *worker);
