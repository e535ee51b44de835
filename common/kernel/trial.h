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

/* What was verified of a trial. The wire and the database hold these bits, so none changes. */
enum trial_check {
    CHECK_OUTPUT = 1 << 0,  /* it matches the reference, and its guard bands are intact */
    CHECK_INPUTS = 1 << 1,  /* the inputs and their guard bands are unchanged */
    CHECK_STALE = 1 << 2,   /* the result does not depend on what the output held before */
    CHECK_REPEATS = 1 << 3, /* it is right many times on end, and after the timed launches */
    CHECK_SPEED = 1 << 4,   /* the card's memory and arithmetic allow its times */
    /* All that a timed trial of a final gets. */
    CHECKS_CURRENT = CHECK_OUTPUT | CHECK_INPUTS | CHECK_STALE | CHECK_REPEATS | CHECK_SPEED,
};

/* What an output is compared with: tunefleet's own fp32 code for the operation, the adapter's
 * `reference`, or the kernel's default config, which shows only that the two configs agree. */
#define TRIAL_REFERENCES "built-in|adapter|default"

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
/* The same with one bound on the relative error of every output; 0 leaves it to their types. */
MUST_CHECK bool trial_check_within(const json_t *check, double tolerance, struct error *why);
/* The `enum trial_check` bits that a `check` object shows to have run. */
unsigned trial_checks_run(const json_t *check);

/* A new object: how every runner is to sample (worker/runners/policy.json). */
json_t *trial_policy(bool final);

/* The least that one launch must do; 0 where that is not known. */
struct trial_work {
    double flops, bytes;
};

struct kernel;

struct trial_work trial_least_work(const struct kernel *kernel, const json_t *problem,
                                   int64_t batch);
MUST_CHECK bool trial_time_is_possible(double microseconds, struct trial_work work,
                                       const char *device_name, struct error *why);
