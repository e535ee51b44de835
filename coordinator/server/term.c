#include "coordinator/server/term.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "coordinator/server/store.h"
#include "db/queue.h"

#include <math.h>
#include <stdlib.h>

/* Operations send a notification. Polling finds the campaigns that nobody follows any more. */
static const double ROSTER_SECONDS = 1;

struct term {
    struct store store;
    struct listener *listener;
    struct core *core;
    struct actions pending;
    double roster_due;
    double database_seconds, core_seconds; /* since the last tick */
    bool draining;
};

struct term *term_begin(struct db *db, struct listener *listener, double lease_seconds,
                        struct error *error) {
    struct store store = {db, db_generation(db)};
    int64_t next_task = 0;
    if (!store_reset(&store, &next_task, error))
        return NULL;
    store.config_ids = json_object();
    struct term *term = xcalloc(1, sizeof *term);
    *term = (struct term){store, listener,
                          core_new(&(struct core_settings){(uint64_t)next_task, lease_seconds})};
    return term;
}

void term_end(struct term *term) {
    if (!term)
        return;
    actions_clear(&term->pending);
    core_free(term->core);
    json_decref(term->store.config_ids);
    free(term);
}

static void step(struct term *term, struct event event) {
    event.now = clock_now();
    core_step(term->core, &event, &term->pending);
    term->core_seconds += clock_now() - event.now;
}

void term_receive(struct term *term, const struct message *message) {
    step(term, (struct event){EVENT_MESSAGE, .message = message});
}

static bool load_campaign(struct term *term, const json_t *record, struct error *error) {
    json_t *campaign =
        db_queue_campaign(term->store.db, json_get_int(record, "campaign", 0), error);
    if (json_is_object(campaign))
        step(term, (struct event){EVENT_CAMPAIGN, .data = campaign});
    json_decref(campaign);
    return campaign != NULL;
}

static bool bind_job(struct term *term, const json_t *record, struct error *error) {
    struct past_trials past = {0};
    json_t *history;
    bool ok = store_bind(&term->store, record, &history, &past, error);
    if (history)
        step(term, (struct event){EVENT_HISTORY, .data = history, .trials = past.items,
                                  .trial_count = past.count});
    json_decref(history);
    past_trials_free(&past);
    return ok;
}

static bool carry_out(struct term *term, const struct action *action, struct error *error) {
    switch (action->kind) {
    case ACTION_SEND:
    case ACTION_ACK_IF_STORED:
        /* Heartbeats show what was lost on the way. */
        listener_send(term->listener, action->peer, action->envelope);
        return true;
    case ACTION_LOG:
        log_write(json_get_bool(action->record, "warning") ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
                  "%s", json_get_string(action->record, "text", ""));
        return true;
    case ACTION_FINISH:
        return store_finish(&term->store, action->record, error);
    case ACTION_LOAD:
        return load_campaign(term, action->record, error);
    case ACTION_BIND:
        return bind_job(term, action->record, error);
    default:
        return true;
    }
}

/* Loads and bindings step the core, which may ask for more. */
static bool flush(struct term *term, struct error *error) {
    double began = clock_now(), core_before = term->core_seconds;
    bool ok = true;
    while (ok && term->pending.count > 0) {
        struct actions actions = term->pending;
        term->pending = (struct actions){0};
        ok = store_commit(&term->store, &actions, error);
        for (size_t i = 0; ok && i < actions.count; i++)
            ok = carry_out(term, &actions.items[i], error);
        actions_clear(&actions);
    }
    term->database_seconds += clock_now() - began - (term->core_seconds - core_before);
    return ok;
}

static bool read_roster(struct term *term, struct error *error) {
    term->roster_due = clock_now() + ROSTER_SECONDS;
    json_t *roster = db_queue_roster(term->store.db, error);
    if (roster)
        step(term, (struct event){EVENT_ROSTER, .data = roster});
    json_decref(roster);
    return roster != NULL;
}

static bool take_notifications(struct term *term, struct error *error) {
    bool any;
    if (!db_take_notifications(term->store.db, &any, error))
        return false;
    if (any)
        term->roster_due = 0;
    return store_check(&term->store, error);
}

bool term_advance(struct term *term, struct error *error) {
    if (!take_notifications(term, error) ||
        (clock_now() >= term->roster_due && !(read_roster(term, error) && flush(term, error))))
        return false;
    if (clock_now() >= core_next_tick(term->core)) {
        struct event tick = {EVENT_TICK, .database_seconds = term->database_seconds,
                             .search_seconds = term->core_seconds};
        term->database_seconds = term->core_seconds = 0;
        step(term, tick);
    }
    return flush(term, error) && take_notifications(term, error);
}

double term_patience(const struct term *term) {
    return fmin(core_next_tick(term->core), term->roster_due) - clock_now();
}

size_t term_drain(struct term *term) {
    if (!term->draining)
        step(term, (struct event){EVENT_STOP});
    term->draining = true;
    return core_lease_count(term->core);
}

bool term_resign(struct term *term, struct error *error) {
    int64_t next_task;
    return store_reset(&term->store, &next_task, error);
}
