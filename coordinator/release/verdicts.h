/* The verdicts on a stored release's models. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* A new object: {"total", "items"}, with the first few verdicts as `verdicts_json` gives them.
 * `model` (NULL: any) and `tp` (0: any) narrow it. */
json_t *release_verdicts(struct db *db, int64_t release, const char *model, int64_t tp,
                         struct error *error);
