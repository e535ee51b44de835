/* How far an output is from its reference. The worker judges these figures. */
#pragma once

#include "worker/runners/native/tensor.h"

struct figures {
    bool compared;
    double relative_l2, worst_patch;
    size_t non_finite;
};

/* One launch's. Starts zeroed; each figure is the worst of the tensors of that type. */
struct comparison {
    struct figures of_type[FORMAT_COUNT];
    bool has_layer;
    double layer_l2;
};

/* Compares `host` with `expected`, in the rows that `used` marks (NULL: all). Integers must match
 * exactly: one wrong value counts as a wholly wrong patch. */
void compare_tensor(const struct tensor *tensor, const float *expected, const bool *used,
                    struct comparison *comparison);
/* The same for values that are held more precisely than `type`, whose tolerance they get. */
void compare_tensor_as(enum format type, const struct tensor *tensor, const float *expected,
                       const bool *used, struct comparison *comparison);
/* A new array: the "outputs" of a checked launch (docs/runners.md). */
json_t *comparison_to_json(const struct comparison *comparison);
/* For a reference that is a kernel's own output: keeps `host` as the tensor's `expected`. Fails
 * on an output that could not tell right from wrong. */
MUST_CHECK bool compare_adopt(struct tensor *tensor, struct error *error);
