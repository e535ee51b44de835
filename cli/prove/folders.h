/* Where a proof keeps its logs, and the scratch space that it removes afterwards. */
#pragma once

#include "cli/options.h"

/* Both are real paths. */
struct folders {
    char *logs, *scratch;
    int lock; /* on `scratch`, which tells it from one that a killed proof left behind */
};

MUST_CHECK bool folders_make(struct folders *folders, const struct options *options,
                             struct error *error);
/* Accepts a zeroed one. */
void folders_close(struct folders *folders);
