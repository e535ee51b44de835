/* Submitting a campaign and following it to its end, for `tune`, `recheck` and `follow`. */
#pragma once

#include "cli/session.h"

/* --budget --time-limit --seed --search --priority --pool --name --detach --devices
 * --compile-slots */
extern const struct option_spec campaign_options[];

struct campaign_run {
    const struct options *options;
    struct session *session;
    struct local_fleet *fleet; /* NULL with --coordinator */
    int64_t id;
    double started_at;
    bool resumed;
    bool impatient; /* it gives up if every card refuses, instead of waiting for another */
    struct detached *detached; /* NULL unless the command runs in the background */
    json_t *status;            /* the last one seen; NULL if the campaign was left running */
};

/* Reads the command's first argument as a campaign's number. */
MUST_CHECK bool campaign_argument(const struct options *options, int64_t *id, struct error *error);
/* Comes before anything that starts a thread, since a local --detach forks. */
MUST_CHECK bool campaign_begin(struct campaign_run *run, const struct options *options,
                               struct error *error);
/* Completes `request` (see the `submit` operation) from the flags, starts what is needed to run
 * it, and follows it. True when the campaign ended, however it did, or was detached from. */
MUST_CHECK bool campaign_execute(struct campaign_run *run, json_t *request, struct error *error);
/* Lets `campaign_execute` run another campaign. */
void campaign_forget(struct campaign_run *run);
/* Follows `run->id` in `run->session`. */
MUST_CHECK bool campaign_follow(struct campaign_run *run, struct error *error);
/* Fails, with the reason, unless every cell got its winner. */
MUST_CHECK bool campaign_check_complete(const json_t *status, struct error *error);
void campaign_end(struct campaign_run *run);
