/* The tensors of a cell, and the cells that stay resident between requests. */
#pragma once

#include "worker/runners/native/compare.h"
#include "worker/runners/native/manifest.h"
#include "worker/runners/native/policy.h"

struct cell {
    char family[HASH_TEXT_SIZE]; /* kernel, problem and seed: such cells share their weights */
    int64_t batch;
    json_t *scope;
    const struct operation *operation;
    struct tensor *tensors[MANIFEST_MAX_TENSORS];
    size_t tensor_count;
    size_t turns; /* copies of the weights */
    size_t turn;  /* which copy of the weights the next call reads */
    bool has_reference;
    uint64_t bytes; /* an estimate for host and device together, without shared weights */
    uint64_t weight_bytes;
    struct cell *next;
};

/* Most recently used first. Starts zeroed apart from the queue and the policy. */
struct cells {
    struct backend_queue *queue;
    struct policy policy; /* of the current request */
    struct cell *first;
};

/* The cell stays valid until the next call. Older cells are dropped when memory is short. */
struct cell *cells_get(struct cells *cells, const struct manifest *manifest, const json_t *problem,
                       int64_t batch, uint64_t seed, struct fault *fault);
void cells_clear(struct cells *cells);

/* NULL for scratch and unknown names. */
struct tensor *cell_tensor(const struct cell *cell, const char *name);
size_t cell_size(const struct cell *cell, const char *field);

/* What launches have done to memory that they must leave alone. Starts zeroed. */
struct cell_damage {
    const char *changed_input, *overran_input; /* a tensor's name */
    bool overran_output;
};

static inline bool cell_is_damaged(const struct cell_damage *damage) {
    return damage->changed_input || damage->overran_input || damage->overran_output;
}

/* Mends the guard bands, the inputs and the first `copies` copies of the weights, and adds to
 * `damage` what it found. */
MUST_CHECK bool cell_audit(struct cell *cell, struct backend_queue *queue, size_t copies,
                           struct cell_damage *damage, struct fault *fault);
/* Prepares the results for a checked launch, which will read the first copy of the weights. */
MUST_CHECK bool cell_reset(struct cell *cell, struct backend_queue *queue, enum fill before,
                           struct fault *fault);
MUST_CHECK bool cell_download(struct cell *cell, struct backend_queue *queue, struct fault *fault);
/* Compares the downloaded outputs with the reference. */
void cell_compare(struct cell *cell, struct comparison *comparison);
