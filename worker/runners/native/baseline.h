/* oneDNN's matmul, as the vendor's baseline. */
#pragma once

#include "worker/runners/native/cell.h"

struct baseline;

/* oneDNN's own kernel for the cell, on the cell's inputs. Where there is none, the fault is
 * TRIAL_UNSUPPORTED and says why. `backend` is the open request's. */
struct baseline *baseline_new(const struct cell *cell, const struct policy *policy,
                              const struct backend_device *device, const char *backend,
                              struct fault *fault);
void baseline_free(struct baseline *baseline);
/* Runs `count` calls over rotating weights, and gives their mean time on the device's clock. */
MUST_CHECK bool baseline_time(struct baseline *baseline, size_t count, double *microseconds,
                              struct fault *fault);
/* Compares the last call's output with the cell's reference. */
MUST_CHECK bool baseline_compare(struct baseline *baseline, const struct cell *cell,
                                 struct comparison *comparison, struct fault *fault);
