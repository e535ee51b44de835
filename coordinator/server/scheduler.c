#include "coordinator/server/scheduler.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "coordinator/core/core.h"
#include "coordinator/server/store.h"
#include "db/roster.h"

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
    store.config_ids = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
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
    g_hash_table_unref(scheduler->store.config_ids);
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

static bool load_campaign(struct scheduler *scheduler, int64_t id, struct error *error) {
    struct arena arena = {0};
    struct stored_campaign campaign;
    bool ok = db_roster_load(scheduler->store.db, id, &arena, &campaign, error);
    if (ok && campaign.limits.id)
        step(scheduler, (struct event){EVENT_CAMPAIGN, .campaign = &campaign});
    arena_clear(&arena);
    return ok;
}

static bool bind_job(struct scheduler *scheduler, const struct job_binding *binding,
                     struct error *error) {
    struct arena arena = {0};
    struct job_history history;
    bool ok = store_bind(&scheduler->store, binding, &arena, &history, error);
    if (ok && history.job)
        step(scheduler, (struct event){EVENT_HISTORY, .history = &history});
    arena_clear(&arena);
    return ok;
}

static bool carry_out(struct scheduler *scheduler, const struct action *action,
                      struct error *error) {
    switch (action->kind) {
    case ACTION_SEND:
        /* A failed send needs no retry here: the next heartbeat shows what the worker lacks. */
        listener_send(scheduler->listener, &action->send.peer, action->send.envelope);
        return true;
    case ACTION_LOG:
        log_write(action->log.warning ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "%s", action->log.text);
        return true;
    case ACTION_FINISH:
        return store_finish(&scheduler->store, &action->finish, error);
    case ACTION_LOAD:
        return load_campaign(scheduler, action->load, error);
    case ACTION_BIND:
        return bind_job(scheduler, &action->bind, error);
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
    struct arena arena = {0};
    struct roster roster;
    bool ok = db_roster_read(scheduler->store.db, &arena, &roster, error);
    if (ok)
        step(scheduler, (struct event){EVENT_ROSTER, .roster = &roster});
    arena_clear(&arena);
    return ok;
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
        struct event tick = {EVENT_TICK,
                             .tick = {scheduler->database_seconds, scheduler->core_seconds}};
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
