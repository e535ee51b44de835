/* Carrying out the core's actions on the database, for as long as this process holds the
 * coordinator's lock. After any failure here the store and its core are of no further use. */
#pragma once

#include "coordinator/core/step.h"
#include "db/db.h"

struct store {
    struct db *db;
    uint64_t generation;    /* of the connection that holds the lock */
    GHashTable *config_ids; /* by the config's text */
};

/* Fails once the connection that held the lock has been replaced. */
MUST_CHECK bool store_check(const struct store *store, struct error *error);
/* See `db_queue_reset`. */
MUST_CHECK bool store_reset(struct store *store, int64_t *next_task, struct error *error);
/* Writes the records of workers, leases, trials, outcomes and progress in one transaction, and
 * completes each Ack that asks whether its task is stored. */
MUST_CHECK bool store_commit(struct store *store, struct actions *actions, struct error *error);

/* In these two, any fault but an outage fails the campaign, since it would only happen again. */

/* Publishes the campaign's decisions and ends it. */
MUST_CHECK bool store_finish(struct store *store, const struct campaign_end *end,
                             struct error *error);
/* Gives the job's history, or leaves it zeroed. */
MUST_CHECK bool store_bind(struct store *store, const struct job_binding *binding,
                           struct arena *arena, struct job_history *history, struct error *error);
