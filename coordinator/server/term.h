/* One term of office: a core that schedules, from taking the coordinator's lock until the
 * coordinator stops or its database fails it. The next term starts from the database alone. */
#pragma once

#include "db/db.h"
#include "proto/transport.h"

struct term;

/* `db` must hold the lock. It and `listener` are borrowed. */
struct term *term_begin(struct db *db, struct listener *listener, double lease_seconds,
                        struct error *error);
/* Whatever was not committed is dropped, and workers send it again. */
void term_end(struct term *term);
/* Takes in a worker's message. Nothing is stored or answered before `term_advance`. */
void term_receive(struct term *term, const struct message *message);
/* Lets the core decide, commits what it decided, and only then sends its messages. */
MUST_CHECK bool term_advance(struct term *term, struct error *error);
/* How long the next `term_advance` can wait, unless a message or a notification arrives. */
double term_patience(const struct term *term);
/* Grants no more leases. Returns how many are out. */
size_t term_drain(struct term *term);
/* Records that its leases have ended and its workers are no longer watched. */
MUST_CHECK bool term_resign(struct term *term, struct error *error);
