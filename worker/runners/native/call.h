/* A call is one config on one cell: the launches that compute the outputs once. */
#pragma once

#include "worker/runners/native/cell.h"

struct call_argument {
    const char *tensor;   /* NULL for a scalar */
    size_t scratch_bytes; /* not 0 for a scratch tensor */
    struct backend_argument value;
};

struct call_stage {
    json_t *recipe;
    bool tuned; /* the binary depends on the config */
    size_t groups[3];
    struct call_argument arguments[MANIFEST_MAX_ARGUMENTS];
    size_t argument_count;
    struct backend_program *program; /* borrowed; set by whoever loads the binary */
};

struct call {
    struct call_stage stages[MANIFEST_MAX_STAGES];
    size_t stage_count;
};

/* Evaluates the manifest's expressions. The manifest must outlive the call. */
struct call *call_new(const struct manifest *manifest, const json_t *scope, const json_t *config,
                      struct error *error);
void call_free(struct call *call);
/* What a stage's recipe asks of a compiler. `build` borrows from the manifest and the recipe. */
MUST_CHECK bool call_build(const struct manifest *manifest, const json_t *recipe,
                           struct backend_build *build, struct error *error);

/* These need every stage's program. Each call reads the next copy of the cell's weights. */
MUST_CHECK bool call_submit(const struct call *call, struct cell *cell, struct backend_queue *queue,
                            struct fault *fault);
/* Runs `count` calls back to back, and gives the mean of their time on the device. */
MUST_CHECK bool call_time(const struct call *call, struct cell *cell, struct backend_queue *queue,
                          size_t count, double seconds, double *microseconds, struct fault *fault);
/* Fills the scratch tensors with NaN, so that no earlier call's values can stand in. */
MUST_CHECK bool call_poison_scratch(const struct call *call, struct backend_queue *queue,
                                    struct fault *fault);
