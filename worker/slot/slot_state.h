/* What the files of a slot share. */
#pragma once

#include "worker/slot/card.h"
#include "worker/slot/measurement.h"
#include "worker/slot/offers.h"
#include "worker/slot/slot.h"
#include "worker/slot/twins.h"

enum activity {
    ACTIVITY_NONE,
    ACTIVITY_SELFTEST,
    ACTIVITY_SURVEY,  /* the first of the queue */
    ACTIVITY_CONFIRM, /* the environment of a task's job, on a new runner */
    ACTIVITY_PLAN,
    ACTIVITY_MEASURE,
};

struct slot {
    const struct slot_context *context;
    struct card card;
    struct runner *runners[RUNNER_KINDS];
    bool holds_inputs[RUNNER_KINDS];
    enum activity activity;
    enum runner_kind kind;   /* of the activity */
    struct measurement work; /* its task, also of a plan or a confirmation, is NULL once revoked */
    struct survey *surveys;
    struct offers offers;
    struct twins twins;
    struct task *tasks; /* oldest first */
    char *resident;     /* the problem that was measured last */
    struct ledger ledger;
    double active_at;
    unsigned disturbed_runs, warned;
    bool draining;
    const char *reported_state;
};

MUST_CHECK bool slot_start_runner(struct slot *slot, enum runner_kind kind, struct error *error);
void slot_stop_runner(struct slot *slot, enum runner_kind kind);
void slot_stop_runners(struct slot *slot);
struct survey *slot_unlink_survey(struct slot *slot);
void slot_drop_survey(struct slot *slot);
struct task *slot_unlink_task(struct slot *slot, struct task **link);
void slot_take_seconds(struct slot *slot, double seconds[PHASES]);
/* Ends the activity without a result. `opened` is false if the runner never saw the request. */
void slot_take_fault(struct slot *slot, bool opened, int64_t candidate, enum trial_status status,
                     const char *message);
