/* How alike two configs perform: the covariance of the search's Gaussian processes.
 *
 * It is the sum of three parts. The *trend* fades a little with each parameter that differs. The
 * *effects* are what each value does by itself. The *surprise* belongs to one combination of the
 * rough parameters, as a register spill does, and says nothing about any other combination.
 * A parameter's role decides its share in each part. */
#pragma once

#include "common/kernel/space.h"

enum role {
    ROLE_IDLE,
    ROLE_WEAK,
    ROLE_SMOOTH,
    ROLE_ROUGH,
    /* Only in these two are values of like magnitude alike; in the others they are labels. */
    ROLE_ORDERED_SMOOTH,
    ROLE_ORDERED_ROUGH,
    ROLE_COUNT,
};

/* The probability of each role. */
struct belief {
    float roles[ROLE_COUNT];
};

/* A config as the positions of its values. */
struct coordinates {
    uint8_t values[SPACE_MAX_PARAMETERS];
};

struct similarity;

struct coordinates coordinates_of(const struct space *space, uint64_t config);

/* Each parameter with more than one value must be given a belief before the first comparison. */
struct similarity *similarity_new(const struct space *space);
void similarity_free(struct similarity *similarity);
void similarity_believe(struct similarity *similarity, size_t parameter,
                        const struct belief *belief);
/* Compares one config with `count` others, giving covariances. */
void similarity_compare(const struct similarity *similarity, const struct coordinates *config,
                        const struct coordinates *others, size_t count, float *results);
/* The covariance of any config with itself. */
float similarity_variance(const struct similarity *similarity);
