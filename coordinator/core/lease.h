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
/* Records its end and takes it off its card. LEASE_DONE stores its `result`. */
void lease_close(struct core *core, struct lease *lease, enum lease_ending ending);
void lease_free(struct lease *lease);

/* NULL for the vendor's library. */
struct config *order_config(const struct order *order);
/* An "ok" trial that lacks what its order asked for counts as a crash. */
enum trial_status order_status(const struct order *order, const Wire__Trial *trial);
/* The time of a trial that is run only for comparison, or else 0 and a note on why it has none. */
double order_time(struct core *core, const struct order *order, const Wire__Trial *trial,
                  const char **note);

/* Work whose worker died twice is a suspect. It then runs alone, so that the next death can have
 * no other cause. */
bool losses_suspect(const struct losses *losses);
bool losses_exhausted(const struct losses *losses);
void losses_add(struct losses *losses, const struct lease *lease);
