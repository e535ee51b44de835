/* A race is a kernel whose configs name whole implementations of a layer, and whose default is
 * stock. These are the batch sizes that each of its entries serves. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    /* Libraries take other paths for a batch that is no multiple of this. */
    RACE_ALIGNMENT = 4
};

/* Whether both sizes are aligned, or both ragged. An entry serves only sizes like its key. */
bool race_sizes_alike(int64_t left, int64_t right);
/* The smallest size that the entry at `key` may serve. The largest is the key. */
int64_t race_smallest_batch(int64_t key);
