/* The tensors of a cell, and the cells that stay resident between requests. */
#pragma once

#include "worker/runners/native/compare.h"
#include "worker/runners/native/manifest.h"

struct cell {
    char family[HASH_TEXT_SIZE]; /* kernel, problem and seed: such cells share their weights */
    int64_t batch;
    json_t *scope;
    const struct operation *operation;
    struct tensor *tensors[MANIFEST_MAX_TENSORS];
    size_t tensor_count;
    size_t turn; /* which copy of the weights the next call reads */
    bool has_reference;
    uint64_t bytes; /* an estimate for host and device together, without shared weights */
    uint64_t weight_bytes;
    struct cell *next;
};

/* Most recently used first. Starts zeroed apart from the queue. */
struct cells {
    struct backend_queue *queue;
    struct cell *first;
};

/* The cell stays valid until the next call. Older cells are dropped when memory is short. */
struct cell *cells_get(struct cells *cells, const struct manifest *manifest, const json_t *problem,
                       int64_t batch, uint64_t seed, struct fault *fault);
void cells_clear(struct cells *cells);

/* NULL for scratch and unknown names. */
struct tensor *cell_tensor(const struct cell *cell, const char *name);
size_t cell_size(const struct cell *cell, const char *field);
/* How many copies of that many bytes of weights outsize the device's cache. */
size_t cell_weight_copies(const struct backend_device *device, uint64_t bytes);
/* Writes again the inputs and weights that a kernel has changed, and then sets `*spoiled`. */
MUST_CHECK bool cell_restore(struct cell *cell, struct backend_queue *queue, bool *spoiled,
                             struct fault *fault);
MUST_CHECK bool cell_poison(struct cell *cell, struct backend_queue *queue, struct fault *fault);
MUST_CHECK bool cell_download(struct cell *cell, struct backend_queue *queue,
                              struct comparison *comparison, struct fault *fault);
/* Compares the downloaded outputs with the reference. */
void cell_compare(struct cell *cell, struct comparison *comparison);
