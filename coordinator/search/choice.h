/* Which candidate to compile next, and for which group.
 *
 * What one group learns of a config, the others can use for one binary each. So the search first
 * *scouts*: it looks for configs that no group has, in whichever group tells most about all cells.
 * With the last part of the budget it *transplants* them to the groups that they would improve. */
#pragma once

#include "coordinator/search/cell_gains.h"
#include "coordinator/search/twins.h"

struct prospects {
    const struct ledger *ledger;
    struct candidates candidates;
    float costs[CANDIDATES_MAX];
    struct twins *twins;
    struct cell_gains *expected; /* by delegate */
    size_t expected_count;
};

struct choice {
    struct search_proposal proposal;
    float merit; /* gain for cost; negative if there is nothing to choose */
};

/* Also gives each candidate's merit in its best group. */
struct choice choice_make(const struct prospects *prospects, double least_gain,
                          float merits[CANDIDATES_MAX]);
