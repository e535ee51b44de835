/* Connects a core to the database and the workers. A scheduler lasts from taking the coordinator's
 * lock until the coordinator stops or the database fails. The next starts from the database alone.
 */
#pragma once

#include "db/db.h"
#include "proto/transport.h"

struct scheduler;

/* `db` must hold the lock. It and `listener` are borrowed. */
struct scheduler *scheduler_start(struct db *db, struct listener *listener, double lease_seconds,
                                  struct error *error);
/* Whatever was not committed is dropped, and workers send it again. */
void scheduler_free(struct scheduler *scheduler);
/* Takes in a worker's message. Nothing is stored or answered before `scheduler_advance`. */
void scheduler_receive(struct scheduler *scheduler, const struct message *message);
/* Lets the core decide, commits what it decided, and only then sends its messages. */
MUST_CHECK bool scheduler_advance(struct scheduler *scheduler, struct error *error);
/* How long the next `scheduler_advance` can wait, unless a message or a notification arrives. */
double scheduler_idle_seconds(const struct scheduler *scheduler);
/* Grants no more leases. Returns how many are out. */
size_t scheduler_drain(struct scheduler *scheduler);
/* Records that its leases have ended and its workers are no longer watched. */
MUST_CHECK bool scheduler_stop(struct scheduler *scheduler, struct error *error);
