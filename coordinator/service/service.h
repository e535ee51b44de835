/* What operators can ask for. The same code answers over ZeroMQ and inside a command that has the
 * database itself. Operations act on the database alone; a coordinator sees their effects there. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* A table ends with a NULL name. `arguments` comes from outside and is checked by `run`. */
struct operation {
    const char *name;
    json_t *(*run)(struct db *db, const json_t *arguments, struct error *error);
};

extern const struct operation campaign_operations[];
extern const struct operation release_operations[];
extern const struct operation proof_operations[];
extern const struct operation prune_operations[];

/* Returns a new reference. */
json_t *service_call(struct db *db, const char *operation, const json_t *arguments,
                     struct error *error);
