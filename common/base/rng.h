/* Seeded random numbers, the same on every machine. Not for secrets. */
#pragma once

#include <stdint.h>

/* Any value is a seed: `struct rng rng = {seed};` */
struct rng {
    uint64_t state;
};

uint64_t rng_next(struct rng *rng);
/* In [0, bound). */
uint64_t rng_below(struct rng *rng, uint64_t bound);
/* In [0, 1). */
double rng_uniform(struct rng *rng);
double rng_normal(struct rng *rng);
