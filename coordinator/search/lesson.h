/* What one group's results say about similarity: the few patterns over configs from which the
 * scores of all its cells are mixed. Each is one example for the same covariance. */
#pragma once

#include "coordinator/search/scores.h"
#include "coordinator/search/similarity.h"

enum {
    LESSON_MAX_CONFIGS = 96,
    LESSON_MAX_PATTERNS = 6,
};

struct lesson {
    struct coordinates configs[LESSON_MAX_CONFIGS];
    size_t config_count;
    float patterns[LESSON_MAX_PATTERNS][LESSON_MAX_CONFIGS]; /* orthonormal */
    size_t pattern_count;
};

/* From the delegates that belong to the group. */
void lesson_init(struct lesson *lesson, const struct scores *scores, size_t group,
                 const struct delegate *delegates, size_t delegate_count);
/* Up to a constant. */
float lesson_log_likelihood(const struct lesson *lesson, const struct similarity *similarity);
