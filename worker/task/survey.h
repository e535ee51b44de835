/* From a Survey to the runner's request, and from its answer to an Offer. */
#pragma once

#include "worker/task/jobs.h"
#include "worker/task/ledger.h"
#include "worker/task/uplink.h"

struct survey {
    struct message message;
    const Wire__Survey *wire;
    char *kernel_folder;
    enum runner_kind kind;
    unsigned faults;
    struct survey *next;
};

/* Takes over the message. */
struct survey *survey_new(struct message *message, const struct job *job);
void survey_free(struct survey *survey);
/* For its first `most` cells. */
json_t *survey_request(const struct survey *survey, size_t most);
/* The `environment_json` that the answer describes, or NULL if it failed. The caller frees. */
char *survey_environment(const struct survey *survey, const json_t *answer,
                         const struct device *device);
/* Sends the Offer that the answer amounts to, which may be a refusal. */
void survey_offer(const struct survey *survey, const json_t *answer, const char *environment,
                  const double seconds[PHASES], struct uplink *uplink);
void survey_refuse(const Wire__Survey *survey, const char *reason, struct uplink *uplink);
