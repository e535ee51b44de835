/* Carrying out the core's actions on the database, for as long as this process holds the
 * coordinator's lock. After any failure here the store and its core are of no further use. */
#pragma once

#include "coordinator/core/core.h"
#include "db/trials.h"

struct store {
    struct db *db;
    uint64_t generation; /* of the connection that holds the lock */
    json_t *config_ids;  /* {canonical text: id} */
};

/* Fails once the connection that held the lock has been replaced. */
MUST_CHECK bool store_check(const struct store *store, struct error *error);
/* See `db_queue_reset`. */
MUST_CHECK bool store_reset(struct store *store, int64_t *next_task, struct error *error);
/* Writes the records of workers, leases, trials, outcomes and progress in one transaction, and
 * completes each ACTION_ACK_IF_STORED. */
MUST_CHECK bool store_commit(struct store *store, struct actions *actions, struct error *error);

/* In these, a fault that would come again fails the campaign instead, and gives no answer. */

/* Publishes the campaign's decisions and ends it. */
MUST_CHECK bool store_finish(struct store *store, const json_t *record, struct error *error);
/* Gives the `data` of an EVENT_HISTORY, which borrows from `past`, or NULL. */
MUST_CHECK bool store_bind(struct store *store, const json_t *record, json_t **history,
                           struct past_trials *past, struct error *error);
