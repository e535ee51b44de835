/* How alike two configs perform: the covariance of the search's Gaussian processes.
 *
 * The distance of two configs is a sum over parameters. The distance of two values mixes their
 * numeric order, plain inequality and learnt positions, in the proportions that explain the results
 * best. So a parameter whose magnitudes mean nothing is treated as a set of labels. */
#pragma once

#include "common/rng.h"
#include "common/space.h"

/* A config as the positions of its values. */
struct coordinates {
    uint8_t values[SPACE_MAX_PARAMETERS];
};

/* The results of some cells on the same configs. */
struct lesson {
    struct coordinates *configs;
    size_t config_count;
    float *scores; /* by cell, then config */
    size_t cell_count;
};

struct similarity;

struct coordinates coordinates_of(const struct space *space, uint64_t config);

struct similarity *similarity_new(const struct space *space, struct rng *rng);
void similarity_free(struct similarity *similarity);
/* Compares one config with `count` others, giving covariances. */
void similarity_compare(const struct similarity *similarity, const struct coordinates *config,
                        const struct coordinates *others, size_t count, float *results);
/* The covariance of any config with itself. */
float similarity_variance(const struct similarity *similarity);
/* The variance of a measurement, on the same scale. */
float similarity_noise(const struct similarity *similarity);
/* Climbs the marginal likelihood from where the last call stopped. */
void similarity_learn(struct similarity *similarity, const struct lesson *lessons, size_t count,
                      unsigned steps);
