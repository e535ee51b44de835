/* One built-in kernel's default config, taken through a card's real runners as a campaign would. */
#pragma once

#include "common/kernel/trial.h"
#include "worker/child/runner.h"

enum smoke_test_step {
    SMOKE_START,
    SMOKE_PLAN,
    SMOKE_COMPILE,
    SMOKE_LAUNCH,
    SMOKE_VALIDATE,
    SMOKE_DONE,
};

struct smoke_test {
    enum smoke_test_step step; /* the one that failed, or SMOKE_DONE */
    enum trial_status status;
    struct error why;
    /* The runners' answers, NULL until they come. `smoke_test_free` releases them. */
    json_t *survey;
    json_t *candidates;  /* of the final: the default config, then the vendor's library */
    json_t *assumptions; /* about the matrix engines, of the native runner on an Intel card */
    json_t *cell;
    double compile_seconds;
};

/* With a NULL kernel it only starts the runner and asks for its selftest. Binaries go below the
 * settings' cache. It ends early once a stop signal has been seen. */
void smoke_test_run(struct smoke_test *test, const struct runner_settings *settings,
                    enum runner_kind kind, const char *kernel, const struct device *device);
void smoke_test_free(struct smoke_test *test);

/* Whether the native runner starts with its preferred compiler for the card. */
MUST_CHECK bool smoke_test_compiler(const struct runner_settings *settings,
                                    const struct device *device, struct error *why);
