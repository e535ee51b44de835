/* What a slot does next, and what it tells the coordinator. */
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/slot/slot_state.h"

#include <glib.h>
#include <stdlib.h>

static const double GPU_TRIAL_SECONDS = 60, CPU_TRIAL_SECONDS = 300;
static const double HEALTH_AGE_SECONDS = 1, NOTABLE_BUILD_SECONDS = 1;

/* Why the card takes no work at present, or NULL. */
static const char *unavailable(const struct slot *slot) {
    return slot->card.state == CARD_WAITING       ? "another worker on this host holds the card"
           : slot->card.state == CARD_QUARANTINED ? slot->card.reason
                                                  : pool_blocked(slot->context->pool);
}

static const char *state_name(const struct slot *slot) {
    return slot->card.state == CARD_WAITING ? "waiting"
           : unavailable(slot)              ? "quarantined"
                                            : "ready";
}

/* A finished task waits while the card is suspect: its last failure may be the card's. */
static void hand_over(struct slot *slot) {
    for (struct task **link = &slot->tasks; *link;) {
        struct task *task = *link;
        bool finished = !task->unsettled && !slot->card.suspect;
        const char *returned = finished ? NULL : unavailable(slot);
        const struct served_job *offer = offers_find(&slot->offers, task->wire->job);
        if (!finished && offer && offer->outdated) {
            returned = "its runner has restarted in another environment";
            task->environment = g_strdup(offer->environment);
        }
        if (!finished && !returned && slot->draining && !task->started)
            returned = "the worker is draining";
        if (!finished && !returned) {
            link = &task->next;
            continue;
        }
        task_conclude(slot_unlink_task(slot, link), returned);
        slot_take_seconds(slot, task->seconds);
        uplink_deliver(slot->context->uplink, task);
    }
}

static void begin(struct slot *slot, enum activity activity, enum runner_kind kind,
                  json_t *request) {
    const struct worker_settings *settings = slot->context->settings;
    slot->activity = activity;
    slot->kind = kind;
    struct error error;
    if (!slot_start_runner(slot, kind, &error)) {
        json_decref(request);
        slot_take_fault(slot, false, -1, TRIAL_CRASH, error.message);
        slot->activity = ACTIVITY_NONE;
        return;
    }
    double trial_seconds = settings->trial_seconds > 0                     ? settings->trial_seconds
                           : text_equal(slot->card.device->backend, "cpu") ? CPU_TRIAL_SECONDS
                                                                           : GPU_TRIAL_SECONDS;
    runner_send(slot->runners[kind], request, settings->runner.start_seconds, trial_seconds);
}

/* Stays with a task once begun, so that the search soon hears of it. Then the oldest that needs no
 * more compiles, and then any that has a cell ready. */
static struct measurement choose_measurement(struct slot *slot) {
    for (struct task *task = slot->tasks; task; task = task->next) {
        struct group *group = task->started ? task_ready_group(task, slot->resident) : NULL;
        if (group)
            return (struct measurement){task, group};
    }
    struct measurement choice = {0};
    for (struct task *task = slot->tasks; task; task = task->next) {
        struct group *group = task_ready_group(task, slot->resident);
        if (group && task_is_compiled(task))
            return (struct measurement){task, group};
        if (group && !choice.task)
            choice = (struct measurement){task, group};
    }
    return choice;
}

static void begin_measurement(struct slot *slot) {
    do
        slot->work = choose_measurement(slot);
    while (slot->work.task && !twins_lend(&slot->twins, &slot->work));
    if (!slot->work.task)
        return;
    slot->work.task->started = true;
    if (!text_equal(slot->resident, slot->work.group->problem_text)) {
        free(slot->resident);
        slot->resident = xstrdup(slot->work.group->problem_text);
    }
    card_begin_measurement(&slot->card);
    begin(slot, ACTIVITY_MEASURE, slot->work.task->kind, measurement_request(&slot->work));
}

static struct task *find_doubtful(const struct slot *slot) {
    for (struct task *task = slot->tasks; task; task = task->next) {
        const struct served_job *offer = offers_find(&slot->offers, task->wire->job);
        if (offer && !offer->confirmed)
            return task;
    }
    return NULL;
}

/* Planning goes before measuring, because it is what fills the compile pool. */
static void begin_next(struct slot *slot) {
    for (struct task *task = slot->tasks; task; task = task->next) {
        const struct served_job *offer = offers_find(&slot->offers, task->wire->job);
        if (offer && offer->stock_failure)
            task_fail_stock(task, offer->stock_failure);
    }
    struct task *unplanned = slot->tasks;
    while (unplanned && unplanned->planned)
        unplanned = unplanned->next;
    struct task *doubtful = find_doubtful(slot);
    if (slot->card.suspect) {
        begin(slot, ACTIVITY_SELFTEST, slot->card.suspect_kind,
              json_pack("{s:s}", "op", "selftest"));
    } else if (slot->surveys && !slot->draining) {
        begin(slot, ACTIVITY_SURVEY, slot->surveys->kind, survey_request(slot->surveys, SIZE_MAX));
    } else if (doubtful) {
        slot->work = (struct measurement){doubtful};
        begin(slot, ACTIVITY_CONFIRM, doubtful->kind,
              survey_request(offers_find(&slot->offers, doubtful->wire->job)->survey, 1));
    } else if (unplanned) {
        slot->work = (struct measurement){unplanned};
        begin(slot, ACTIVITY_PLAN, unplanned->kind, task_plan_request(unplanned));
    } else {
        begin_measurement(slot);
    }
}

static enum phase current_phase(const struct slot *slot) {
    if (slot->activity == ACTIVITY_NONE)
        return !slot->tasks                         ? PHASE_IDLE
               : clock_now() < slot->card.resume_at ? PHASE_OVERHEAD
                                                    : PHASE_COMPILE_WAIT;
    if (!runner_is_open(slot->runners[slot->kind]))
        return PHASE_START;
    return slot->activity == ACTIVITY_MEASURE ? PHASE_OVERHEAD
           : slot->activity == ACTIVITY_PLAN  ? PHASE_PLAN
                                              : PHASE_START;
}

static void rest(struct slot *slot, bool connected) {
    bool give_up =
        slot->card.state == CARD_READY && !connected && card_is_wanted_elsewhere(&slot->card);
    if (give_up || clock_now() - slot->active_at > slot->context->settings->idle_seconds)
        slot_stop_runners(slot);
    if (give_up)
        card_give_up(&slot->card);
}

void slot_dispatch(struct slot *slot) {
    bool connected = uplink_connected(slot->context->uplink);
    if (slot->card.state == CARD_WAITING && !slot->draining)
        card_try_to_take(&slot->card, connected);
    hand_over(slot);
    if (slot->activity == ACTIVITY_NONE && slot->card.state != CARD_WAITING &&
        clock_now() >= slot->card.resume_at) {
        begin_next(slot);
        hand_over(slot);
    }
    if (slot->activity == ACTIVITY_NONE && !slot->tasks)
        rest(slot, connected);
    ledger_enter(&slot->ledger, current_phase(slot));
    if (!text_equal(slot->reported_state, state_name(slot)))
        uplink_report_change(slot->context->uplink);
}

void slot_report(struct slot *slot, Wire__Heartbeat *heartbeat, Wire__CardState *state,
                 Wire__Health *health) {
    for (const struct task *task = slot->tasks; task; task = task->next)
        *ARRAY_APPEND(heartbeat->tasks, heartbeat->n_tasks) = task->wire->id;
    slot->reported_state = state_name(slot);
    wire__card_state__init(state);
    state->uuid = (char *)slot->card.device->uuid;
    state->state = (char *)slot->reported_state;
    state->reason = (char *)unavailable(slot);
    state->has_building = state->building =
        slot->activity == ACTIVITY_MEASURE &&
        runner_building_seconds(slot->runners[slot->kind]) > NOTABLE_BUILD_SECONDS;
    if (health_to_wire(card_health(&slot->card, HEALTH_AGE_SECONDS), health))
        state->health = health;
}
