/* One card's queue of surveys and tasks, and its measuring runners, of which one works at a time.
 */
#pragma once

#include "worker/compile/pool.h"
#include "worker/task/survey.h"
#include "worker/task/task.h"

/* What the slots of a worker share, and borrow. */
struct slot_context {
    const struct worker_settings *settings;
    struct pool *pool;
    struct uplink *uplink;
};

struct slot;

struct slot *slot_open(const struct slot_context *context, const struct device *device,
                       struct error *error);
/* Lets the runners of all slots die side by side, before `slot_close` waits for them. */
void slot_kill_runners(struct slot *slot);
void slot_close(struct slot *slot);
/* Starts a kind of runner and its compile processes ahead of need. */
void slot_warm(struct slot *slot, enum runner_kind kind);

/* Each takes over its argument. */
void slot_add_survey(struct slot *slot, struct survey *survey);
void slot_add_task(struct slot *slot, struct task *task);
bool slot_holds(const struct slot *slot, uint64_t task);
void slot_revoke(struct slot *slot, uint64_t task);
/* From now on it only finishes the tasks that it has begun to measure, and returns the others. */
void slot_drain(struct slot *slot);
bool slot_has_tasks(const struct slot *slot);

void slot_watch(const struct slot *slot, struct watches *watches);
/* Takes answers and enforces deadlines. */
void slot_collect(struct slot *slot);
/* Hands over what is finished, and gives an idle card its next request. */
void slot_dispatch(struct slot *slot);
/* Adds its tasks to the heartbeat, and fills in the card. The caller frees `health->throttle`. */
void slot_report(struct slot *slot, Wire__Heartbeat *heartbeat, Wire__CardState *state,
                 Wire__Health *health);
