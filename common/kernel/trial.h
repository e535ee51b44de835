/* How a trial can end, and the one rule that says whether an output is right. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>
#include <stdint.h>

/* The names (lower case, without the prefix) are what runners, the wire and the database use. */
enum trial_status {
    TRIAL_OK,
    TRIAL_COMPILE_ERROR,
    TRIAL_COMPILE_TIMEOUT,
    TRIAL_OUT_OF_RESOURCES, /* compiles, cannot launch */
    TRIAL_OUT_OF_MEMORY,
    TRIAL_WRONG,
    TRIAL_CRASH,
    TRIAL_HANG,
    TRIAL_DEVICE_LOST,
    TRIAL_UNSUPPORTED,
    TRIAL_SKIPPED, /* not run: far too slow on a smaller batch */
};

/* A stored explore trial. */
struct past_trial {
    int64_t cell;
    int64_t config; /* its id */
    enum trial_status status;
    unsigned sample_count;
    float time_us;
    float compile_seconds;
    bool spilled;
};

const char *trial_status_name(enum trial_status status);
MUST_CHECK bool trial_status_parse(const char *name, enum trial_status *status);

/* Judges the `check` object of a runner's answer (docs/runners.md). On failure `why` names the
 * bound that was broken. A missing figure fails. */
MUST_CHECK bool trial_check_passes(const json_t *check, struct error *why);
