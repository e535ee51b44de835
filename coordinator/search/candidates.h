/* The configs that the model weighs: all of a small space, else the neighbours of what is or looks
 * good, and a random sample. The cost does not depend on the size of the space. */
#pragma once

#include "common/base/rng.h"
#include "coordinator/search/scores.h"
#include "coordinator/search/similarity.h"

enum {
    CANDIDATES_MAX = 512
};

struct candidates {
    uint64_t configs[CANDIDATES_MAX];
    struct coordinates coordinates[CANDIDATES_MAX];
    size_t count;
};

/* Each candidate is allowed on some delegate. `promising` ones are kept and varied. */
void candidates_draw(struct candidates *candidates, const struct ledger *ledger,
                     const struct delegate *delegates, size_t delegate_count,
                     const uint64_t *promising, size_t promising_count, struct rng *rng);
