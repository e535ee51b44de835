/* How much of each known model a release covers, as `export --model` would find. */
#pragma once

#include "db/releases.h"

/* A new {"total", "items": [{"model", "tp", "ep", "cells", "tuned", "missing", "imported", "stale",
 * "wrong", "complete", "advice", "verdict", "prediction"}]}. `kernel` may be NULL. */
json_t *release_coverage(struct db *db, int64_t release, const struct model_page *page,
                         const char *kernel, struct error *error);
