/* The checked launches of one candidate. The worker judges the figures. */
#pragma once

#include "worker/runners/native/call.h"

/* Starts zeroed apart from the first four members. */
struct inspection {
    const struct call *call; /* NULL if only `inspection_add` is used */
    struct cell *cell;
    struct backend_queue *queue;
    double timeout;
    json_t *launches;
    struct cell_damage damage;
    /* Most kernels give the same bits each time, and then only the first launch needs norms. */
    uint64_t first_bits;
    struct comparison first;
    bool varies;
    double layer_l2;
};

/* Launches `count` times, with each fill in turn, and compares each launch's results. */
MUST_CHECK bool inspection_run(struct inspection *inspection, size_t count, struct fault *fault);
/* One launch on top of what the candidate's own launches leave in its outputs and scratch. */
MUST_CHECK bool inspection_run_again(struct inspection *inspection, struct fault *fault);
/* Records a launch that was compared elsewhere. */
void inspection_add(struct inspection *inspection, enum fill before,
                    const struct comparison *comparison);
/* Mends the cell, and holds what was damaged against the candidate. */
MUST_CHECK bool inspection_audit(struct inspection *inspection, size_t copies, struct fault *fault);
/* A new `check` object of docs/runners.md. */
json_t *inspection_report(const struct inspection *inspection);
/* Takes the results of the inspection's call as the cell's reference. */
MUST_CHECK bool inspection_adopt(struct inspection *inspection, struct fault *fault);
void inspection_free(struct inspection *inspection);
