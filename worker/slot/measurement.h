/* One `measure` request for a task's cell, and the judging of what comes back. An order that is
 * left unsettled is simply asked for again. */
#pragma once

#include "worker/task/task.h"

struct measurement {
    struct task *task;
    struct group *group; /* its next step is the cell */
};

enum measurement_outcome {
    MEASUREMENT_DONE,
    MEASUREMENT_DISTURBED, /* the timings are to be taken again */
    MEASUREMENT_NO_MEMORY, /* some are to be tried again in a fresh process */
};

json_t *measurement_request(const struct measurement *measurement);
/* Whether the answer tells of a fault that voids all of it; if so, which, and whose.
 * `*candidate` comes in as the last one announced. */
bool measurement_find_fault(const json_t *answer, int64_t *candidate, enum trial_status *status,
                            const char **message);
/* For a candidate that the driver did not finish compiling. */
void measurement_fail_build(const struct measurement *measurement, int64_t candidate,
                            const char *message);

/* Settles an order whose trial has its samples. */
void measurement_settle_timed(const struct measurement *measurement, struct order *order);

/* Counts a fault against a candidate, or with -1 against the cell. The second one fails it. */
void measurement_blame(const struct measurement *measurement, int64_t candidate,
                       enum trial_status status, const char *message);
/* For an answer without a fault. `health` was read just after it. */
enum measurement_outcome measurement_judge(const struct measurement *measurement,
                                           const json_t *answer, const struct health *health,
                                           bool may_retake);

bool health_is_disturbed(const struct health *health);
/* `wire->throttle` is a copy, which the caller frees. False if nothing is known. */
bool health_to_wire(const struct health *health, Wire__Health *wire);
/* Whether that candidate of the request is a baseline. */
bool measurement_runs_stock(const struct measurement *measurement, int64_t candidate);
