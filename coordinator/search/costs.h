/* What trying a candidate is expected to cost, from the compiles, failures and spills so far. */
#pragma once

#include "coordinator/search/candidates.h"

/* By candidate. 1 is a config that runs and compiles in the typical time. */
void costs_forecast(const struct ledger *ledger, const struct candidates *candidates,
                    float costs[CANDIDATES_MAX]);
