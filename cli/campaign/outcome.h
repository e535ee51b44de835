/* What a campaign that has ended did, and where its time went. */
#pragma once

#include "cli/options.h"

#include <jansson.h>

extern const struct option_spec outcome_options[];

/* On stdout. `status` is one campaign of the `status` operation. */
void outcome_print(const json_t *status, const struct options *options, double seconds);
