/* The jobs that this worker was asked about, and the kernel that each runs. */
#pragma once

#include "proto/tunefleet.pb-c.h"
#include "worker/child/settings.h"
#include "worker/compile/cache.h"

struct job {
    uint64_t id;
    struct kernel *kernel;
    char *kernel_folder;
    enum runner_kind kind;
    double live_at;
};

/* Starts zeroed. */
struct jobs {
    struct job *items;
    size_t count;
};

void jobs_free(struct jobs *jobs);
/* The result lasts until the next call that changes `jobs`. */
const struct job *jobs_find(const struct jobs *jobs, uint64_t id);
/* Finds or stores the survey's kernel. NULL, with the refusal in `why`, if we must not run it. */
const struct job *jobs_accept(struct jobs *jobs, const Wire__Survey *survey,
                              const struct worker_settings *settings, struct cache *cache,
                              struct error *why);
/* Forgets the jobs that no Pulse has named for long. */
void jobs_keep(struct jobs *jobs, const Wire__Pulse *pulse);
/* Whether a kind of runner can work on the card at all. */
MUST_CHECK bool jobs_suit_card(enum runner_kind kind, const struct device *device,
                               struct error *why);
