/* Workers, their cards and their tasks, as the coordinator last saw them. */
#pragma once

#include "common/records/fleet.h"
#include "db/db.h"

#include <jansson.h>

MUST_CHECK bool db_fleet_store(struct db *db, const struct worker_record *worker,
                               struct error *error);
MUST_CHECK bool db_tasks_grant(struct db *db, const struct task_record *tasks, size_t count,
                               struct error *error);
/* Fails unless each was still leased. */
/* Comes after their trials are written, which it sums up. */
MUST_CHECK bool db_tasks_end(struct db *db, const struct task_record *tasks, size_t count,
                             struct error *error);
MUST_CHECK bool db_task_is_done(struct db *db, int64_t task, bool *done, struct error *error);

/* A new array of the connected workers, by host; docs/campaigns.md gives the keys. */
json_t *db_fleet_workers(struct db *db, struct error *error);
/* Asks the connected workers with this id or host to drain. Gives a new [{"worker", "host"}]. */
json_t *db_fleet_drain(struct db *db, const char *id_or_host, struct error *error);
/* `name` is UUID or HOST/UUID. Gives a new [{"worker", "host", "card"}] of the cards of that name,
 * and changes nothing unless there is just one. */
json_t *db_fleet_drain_card(struct db *db, const char *name, bool drained, struct error *error);
