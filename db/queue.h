/* The lock that makes one coordinator the scheduler, and how its holder starts and is woken. */
#pragma once

#include "db/db.h"

/* Takes the lock that only one coordinator holds, until its connection ends. A standby is
 * ERROR_UNAVAILABLE, and transaction pooling is ERROR_INPUT. */
MUST_CHECK bool db_queue_try_lock(struct db *db, bool *taken, struct error *error);
MUST_CHECK bool db_queue_is_locked(struct db *db, bool *locked, struct error *error);
/* Tells the lock's holder, on commit, that the roster has changed. */
MUST_CHECK bool db_queue_notify(struct db *db, struct error *error);
/* Ends every lease and marks every worker as gone. `next_task` is above all ids ever granted. */
MUST_CHECK bool db_queue_reset(struct db *db, int64_t *next_task, struct error *error);
