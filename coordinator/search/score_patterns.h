/* What one group's results say about similarity: the few patterns over configs from which the
 * scores of all its cells are mixed. Each is one example for the same covariance. */
#pragma once

#include "coordinator/search/scores.h"
#include "coordinator/search/similarity.h"

enum {
    PATTERN_MAX_CONFIGS = 96,
    MAX_PATTERNS = 6,
};

struct score_patterns {
    struct coordinates configs[PATTERN_MAX_CONFIGS];
    size_t config_count;
    float patterns[MAX_PATTERNS][PATTERN_MAX_CONFIGS]; /* orthonormal */
    size_t pattern_count;
};

/* From the delegates that belong to the group. */
void score_patterns_init(struct score_patterns *found, const struct scores *scores, size_t group,
                         const struct delegate *delegates, size_t delegate_count);
/* Up to a constant. */
float score_patterns_log_likelihood(const struct score_patterns *found,
                                    const struct similarity *similarity);
