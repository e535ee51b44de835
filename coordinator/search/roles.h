/* Infers the role of each parameter from the results, by Gibbs sampling. A few distinct roles are
 * told apart by far fewer results than continuous length scales are. */
#pragma once

#include "common/base/rng.h"
#include "coordinator/search/score_patterns.h"

struct roles {
    const struct space *space;
    struct similarity *similarity; /* follows the beliefs */
    struct belief beliefs[SPACE_MAX_PARAMETERS];
    enum role sample[SPACE_MAX_PARAMETERS];
};

void roles_init(struct roles *roles, const struct space *space);
void roles_release(struct roles *roles);
/* Continues the chain from where the last call stopped. */
void roles_learn(struct roles *roles, const struct score_patterns *by_group, size_t count,
                 struct rng *rng);
