#include "coordinator/server/scheduler.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "coordinator/server/store.h"
#include "db/queue.h"

#include <math.h>
#include <stdlib.h>

/* Commands notify us of changes. Polling is for campaigns whose command died and sent nothing. */
static const double ROSTER_SECONDS = 1;

struct scheduler {
    struct store store;
    struct listener *listener;
    struct core *core;
    struct actions pending;
    double roster_due;
    double database_seconds, core_seconds; /* since the last tick */
    bool draining;
};

struct scheduler *scheduler_start(struct db *db, struct listener *listener, double lease_seconds,
                                  struct error *error) {
    struct store store = {db, db_generation(db)};
    int64_t next_task = 0;
    if (!store_reset(&store, &next_task, error))
        return NULL;
    store.config_ids = json_object();
    struct scheduler *scheduler = xcalloc(1, sizeof *scheduler);
    *scheduler = (struct scheduler){
        store, listener, core_new(&(struct core_settings){(uint64_t)next_task, lease_seconds})};
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler) {
    if (!scheduler)
        return;
    actions_clear(&scheduler->pending);
    core_free(scheduler->core);
    json_decref(scheduler->store.config_ids);
    free(scheduler);
}

static void step(struct scheduler *scheduler, struct event event) {
    event.now = clock_now();
    core_step(scheduler->core, &event, &scheduler->pending);
    scheduler->core_seconds += clock_now() - event.now;
}

void scheduler_receive(struct scheduler *scheduler, const struct message *message) {
    step(scheduler, (struct event){EVENT_MESSAGE, .message = message});
}

static bool load_campaign(struct scheduler *scheduler, const json_t *record, struct error *error) {
    json_t *campaign =
        db_queue_campaign(scheduler->store.db, json_get_int(record, "campaign", 0), error);
    if (json_is_object(campaign))
        step(scheduler, (struct event){EVENT_CAMPAIGN, .data = campaign});
    json_decref(campaign);
    return campaign != NULL;
}

static bool bind_job(struct scheduler *scheduler, const json_t *record, struct error *error) {
    struct past_trials past = {0};
    json_t *history;
    bool ok = store_bind(&scheduler->store, record, &history, &past, error);
    if (history)
        step(scheduler, (struct event){EVENT_HISTORY, .data = history, .trials = past.items,
                                       .trial_count = past.count});
    json_decref(history);
    past_trials_free(&past);
    return ok;
}

static bool carry_out(struct scheduler *scheduler, const struct action *action,
                      struct error *error) {
    switch (action->kind) {
    case ACTION_SEND:
    case ACTION_ACK_IF_STORED:
        /* A failed send needs no retry here: the next heartbeat shows what the worker lacks. */
        listener_send(scheduler->listener, action->peer, action->envelope);
        return true;
    case ACTION_LOG:
        log_write(json_get_bool(action->record, "warning") ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
                  "%s", json_get_string(action->record, "text", ""));
        return true;
    case ACTION_FINISH:
        return store_finish(&scheduler->store, action->record, error);
    case ACTION_LOAD:
        return load_campaign(scheduler, action->record, error);
    case ACTION_BIND:
        return bind_job(scheduler, action->record, error);
    default:
        return true;
    }
}

/* Loading a campaign or binding a job steps the core, which may add further actions. */
static bool flush(struct scheduler *scheduler, struct error *error) {
    double began = clock_now(), core_before = scheduler->core_seconds;
    bool ok = true;
    while (ok && scheduler->pending.count > 0) {
        struct actions actions = scheduler->pending;
        scheduler->pending = (struct actions){0};
        ok = store_commit(&scheduler->store, &actions, error);
        for (size_t i = 0; ok && i < actions.count; i++)
            ok = carry_out(scheduler, &actions.items[i], error);
        actions_clear(&actions);
    }
    scheduler->database_seconds += clock_now() - began - (scheduler->core_seconds - core_before);
    return ok;
}

static bool read_roster(struct scheduler *scheduler, struct error *error) {
    scheduler->roster_due = clock_now() + ROSTER_SECONDS;
    json_t *roster = db_queue_roster(scheduler->store.db, error);
    if (roster)
        step(scheduler, (struct event){EVENT_ROSTER, .data = roster});
    json_decref(roster);
    return roster != NULL;
}

static bool take_notifications(struct scheduler *scheduler, struct error *error) {
    bool any;
    if (!db_take_notifications(scheduler->store.db, &any, error))
        return false;
    if (any)
        scheduler->roster_due = 0;
    return store_check(&scheduler->store, error);
}

bool scheduler_advance(struct scheduler *scheduler, struct error *error) {
    if (!take_notifications(scheduler, error) ||
        (clock_now() >= scheduler->roster_due &&
         !(read_roster(scheduler, error) && flush(scheduler, error))))
        return false;
    if (clock_now() >= core_next_tick(scheduler->core)) {
        struct event tick = {EVENT_TICK, .database_seconds = scheduler->database_seconds,
                             .search_seconds = scheduler->core_seconds};
        scheduler->database_seconds = scheduler->core_seconds = 0;
        step(scheduler, tick);
    }
    return flush(scheduler, error) && take_notifications(scheduler, error);
}

double scheduler_idle_seconds(const struct scheduler *scheduler) {
    return fmin(core_next_tick(scheduler->core), scheduler->roster_due) - clock_now();
}

size_t scheduler_drain(struct scheduler *scheduler) {
    if (!scheduler->draining)
        step(scheduler, (struct event){EVENT_STOP});
    scheduler->draining = true;
    return core_lease_count(scheduler->core);
}

bool scheduler_stop(struct scheduler *scheduler, struct error *error) {
    int64_t next_task;
    return store_reset(&scheduler->store, &next_task, error);
}
