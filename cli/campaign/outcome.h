/* What a campaign that has ended did, and where its time went. */
#pragma once

#include "cli/options.h"

#include <jansson.h>

/* On stdout. `status` is one campaign of the `status` operation. */
void outcome_print(const json_t *status, const struct options *options, double seconds);
