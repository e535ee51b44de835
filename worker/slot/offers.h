/* The environments in which a card has offered to serve. A runner that restarts may come up in
 * another, after an upgrade, so it is asked again before it gets any of a job's work. */
#pragma once

#include "worker/task/survey.h"

struct served_job {
    uint64_t job;
    struct survey *survey;
    char *environment;
    bool confirmed; /* by the runner that is now alive */
    bool outdated;  /* `environment` is no longer the one that was offered */
    unsigned stock_faults;
    char *stock_failure; /* why stock is no longer timed for this job */
};

/* Starts zeroed. */
struct offers {
    struct served_job *items;
    size_t count;
};

/* Takes over the survey and the environment's text. */
void offers_add(struct offers *offers, struct survey *survey, char *environment);
/* NULL if there is none. It lasts until the next `offers_add`. */
struct served_job *offers_find(const struct offers *offers, uint64_t job);
/* After a runner of that kind has ended. */
void offers_doubt(struct offers *offers, enum runner_kind kind);
/* Takes over the text of the environment that a new runner has. */
void offer_confirm(struct served_job *offer, char *environment);
/* Stock has ended a runner. Each restart imports vLLM again, so the second time is the last. */
void offer_blame_stock(struct served_job *offer, const char *message);
void offers_free(struct offers *offers);
