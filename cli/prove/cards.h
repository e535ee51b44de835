/* The cards that a proof's servers run on, and their locks. */
#pragma once

#include "cli/options.h"
#include "worker/device/device.h"

#include <glib.h>

struct cards {
    struct device *devices; /* at least one */
    size_t count;
    GPtrArray *variables; /* show a server these cards alone; ends with NULL */
    GPtrArray *locks;
};

/* Those that --devices and --device allow. Fails if they are fewer than `needed`. */
MUST_CHECK bool cards_find(struct cards *cards, const struct options *options, int64_t needed,
                           struct error *error);
/* Waits until no worker or other proof uses any of them. */
MUST_CHECK bool cards_lock(struct cards *cards, struct error *error);
/* Releases them. Accepts a zeroed one. */
void cards_free(struct cards *cards);
