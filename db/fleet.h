/* Workers and their cards, as the coordinator last saw them. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* {"id", "host", "pool", "key_name", "software", "compile_slots", "state",
 *  "cards": [{the columns of `cards`}]} */
MUST_CHECK bool db_fleet_store(struct db *db, const json_t *worker, struct error *error);
/* A new array of the connected workers, by host; docs/cluster.md gives the keys. */
json_t *db_fleet_workers(struct db *db, struct error *error);
/* Asks the connected workers with this id or host to drain. Gives a new [{"worker", "host"}]. */
json_t *db_fleet_drain(struct db *db, const char *id_or_host, struct error *error);
