/* Every config of a space once, in a seeded order, without storing the order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts as {size, seed}. */
struct shuffle {
    uint64_t size;
    uint64_t seed;
    uint64_t position;
};

/* False after the last. */
bool shuffle_next(struct shuffle *shuffle, uint64_t *config);
