/* One built-in kernel's default config, taken through a card's real runners as a campaign would. */
#pragma once

#include "common/kernel/trial.h"
#include "worker/child/runner.h"

enum rehearsal_step {
    REHEARSAL_START,
    REHEARSAL_PLAN,
    REHEARSAL_COMPILE,
    REHEARSAL_LAUNCH,
    REHEARSAL_VALIDATE,
    REHEARSAL_DONE,
};

struct rehearsal {
    enum rehearsal_step step; /* the one that failed, or REHEARSAL_DONE */
    enum trial_status status;
    struct error why;
    /* The runners' answers, NULL until they come. `rehearsal_free` releases them. */
    json_t *survey;
    json_t *candidates; /* of the final: the default config, then the vendor's library */
    json_t *cell;
    double compile_seconds;
};

/* With a NULL kernel it only starts the runner and asks for its selftest. Binaries go below the
 * settings' cache. It ends early once a stop signal has been seen. */
void rehearsal_run(struct rehearsal *rehearsal, const struct runner_settings *settings,
                   enum runner_kind kind, const char *kernel, const struct device *device);
void rehearsal_free(struct rehearsal *rehearsal);
