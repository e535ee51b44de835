#include "common/kernel/race.h"

bool race_sizes_alike(int64_t left, int64_t right) {
    return (left % RACE_ALIGNMENT == 0) == (right % RACE_ALIGNMENT == 0);
}

int64_t race_smallest_batch(int64_t key) {
    int64_t batch = key / 2 + 1;
    while (!race_sizes_alike(batch, key))
        batch++;
    return batch;
}
