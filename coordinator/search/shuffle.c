#include "coordinator/search/shuffle.h"

#include "common/base/rng.h"

enum {
    FEISTEL_ROUNDS = 4
};

static uint64_t permute(uint64_t value, unsigned half_bits, uint64_t seed) {
    struct rng keys = {seed};
    uint64_t mask = (UINT64_C(1) << half_bits) - 1;
    uint64_t high = value >> half_bits, low = value & mask;
    for (int round = 0; round < FEISTEL_ROUNDS; round++) {
        struct rng mixer = {rng_next(&keys) ^ low};
        uint64_t mixed = high ^ (rng_next(&mixer) & mask);
        high = low;
        low = mixed;
    }
    return high << half_bits | low;
}

bool shuffle_next(struct shuffle *shuffle, uint64_t *config) {
    if (shuffle->position >= shuffle->size)
        return false;
    unsigned half_bits = 1;
    while (UINT64_C(1) << 2 * half_bits < shuffle->size)
        half_bits++;
    /* Following the cycle until it re-enters the space keeps the mapping one to one. */
    *config = shuffle->position++;
    do
        *config = permute(*config, half_bits, shuffle->seed);
    while (*config >= shuffle->size);
    return true;
}
