#include "worker/slot.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/text.h"
#include "worker/answer.h"
#include "worker/card.h"
#include "worker/measurement.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* For a survey or a plan, which run no candidate. */
    REQUEST_ATTEMPTS = 3,
    /* A card that is disturbed for this many runs on end will stay so, and retakes only cost. */
    DISTURBED_RUNS_MAX = 9,
};

static const double GPU_TRIAL_SECONDS = 60, CPU_TRIAL_SECONDS = 300;
static const double RETAKE_PAUSE_SECONDS = 0.05;
static const double HEALTH_AGE_SECONDS = 1;

enum activity {
    ACTIVITY_NONE,
    ACTIVITY_SELFTEST,
    ACTIVITY_SURVEY, /* the first of the queue */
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
    struct measurement work; /* its task, also of a plan, is NULL once revoked */
    struct survey *surveys;
    struct task *tasks; /* oldest first */
    char *resident;     /* the problem that was measured last */
    struct ledger ledger;
    double active_at;
    unsigned disturbed_runs;
    bool draining;
    const char *reported_state;
};

struct slot *slot_open(const struct slot_context *context, const struct device *device,
                       struct error *error) {
    struct slot *slot = xcalloc(1, sizeof *slot);
    slot->context = context;
    slot->active_at = clock_now();
    if (card_open(&slot->card, device, error))
        return slot;
    free(slot);
    return NULL;
}

static void stop_runner(struct slot *slot, enum runner_kind kind) {
    runner_stop(slot->runners[kind]);
    slot->runners[kind] = NULL;
    slot->holds_inputs[kind] = false;
}

static void stop_runners(struct slot *slot) {
    for (enum runner_kind kind = 0; kind < RUNNER_KINDS; kind++)
        stop_runner(slot, kind);
}

static bool start_runner(struct slot *slot, enum runner_kind kind, struct error *error) {
    if (!slot->runners[kind])
        slot->runners[kind] = runner_start(&slot->context->settings->runner, kind, RUNNER_MEASURE,
                                           slot->card.device, error);
    return slot->runners[kind] != NULL;
}

static void drop_survey(struct slot *slot) {
    struct survey *survey = slot->surveys;
    slot->surveys = survey->next;
    survey_free(survey);
}

static struct task *unlink_task(struct slot *slot, struct task **link) {
    struct task *task = *link;
    *link = task->next;
    if (slot->work.task == task)
        slot->work.task = NULL;
    return task;
}

void slot_kill_runners(struct slot *slot) {
    for (enum runner_kind kind = 0; kind < RUNNER_KINDS; kind++)
        runner_kill(slot->runners[kind]);
}

void slot_close(struct slot *slot) {
    stop_runners(slot);
    while (slot->surveys)
        drop_survey(slot);
    while (slot->tasks)
        task_free(unlink_task(slot, &slot->tasks));
    card_close(&slot->card);
    free(slot->resident);
    free(slot);
}

void slot_warm(struct slot *slot, enum runner_kind kind) {
    struct error ignored; /* the survey meets it again, and reports it */
    if (slot->card.state == CARD_READY && jobs_suit_card(kind, slot->card.device, &ignored) &&
        start_runner(slot, kind, &ignored))
        pool_warm(slot->context->pool, kind, slot->card.device);
}

void slot_add_survey(struct slot *slot, struct survey *survey) {
    struct survey **link = &slot->surveys;
    for (; *link; link = &(*link)->next)
        if ((*link)->wire->job == survey->wire->job &&
            (*link)->wire->n_cells == survey->wire->n_cells) {
            survey_free(survey);
            return;
        }
    /* A campaign is not charged for the time before it. */
    if (!slot->surveys && !slot->tasks)
        slot->ledger = (struct ledger){0};
    *link = survey;
    if (!slot->draining)
        slot_warm(slot, survey->kind);
}

void slot_add_task(struct slot *slot, struct task *task) {
    struct task **link = &slot->tasks;
    while (*link)
        link = &(*link)->next;
    *link = task;
}

bool slot_holds(const struct slot *slot, uint64_t task) {
    for (const struct task *held = slot->tasks; held; held = held->next)
        if (held->wire->id == task)
            return true;
    return false;
}

void slot_revoke(struct slot *slot, uint64_t task) {
    for (struct task **link = &slot->tasks; *link; link = &(*link)->next)
        if ((*link)->wire->id == task) {
            log_debug("revoked task=%" PRIu64, task);
            task_free(unlink_task(slot, link));
            return;
        }
}

void slot_drain(struct slot *slot) {
    slot->draining = true;
}

bool slot_has_tasks(const struct slot *slot) {
    return slot->tasks != NULL;
}

void slot_watch(const struct slot *slot, struct watches *watches) {
    for (enum runner_kind kind = 0; kind < RUNNER_KINDS; kind++)
        watches_add_runner(watches, slot->runners[kind]);
}

static void take_seconds(struct slot *slot, double seconds[PHASES]) {
    ledger_take(&slot->ledger, seconds);
    seconds[PHASE_COMPILE] = pool_take_seconds(slot->context->pool);
}

/* Ends the activity without a result. `opened` is false if the runner never saw the request. */
static void take_fault(struct slot *slot, bool opened, int64_t candidate, enum trial_status status,
                       const char *message) {
    struct task *task = slot->work.task;
    if (slot->activity == ACTIVITY_SELFTEST) {
        card_selftest_failed(&slot->card, message, slot->context->settings->quarantine_seconds);
    } else if (slot->activity == ACTIVITY_SURVEY && status != TRIAL_DEVICE_LOST) {
        /* What keeps a runner from starting is usually the installation, not the card. */
        if (++slot->surveys->faults >= REQUEST_ATTEMPTS) {
            survey_refuse(slot->surveys->wire, message, slot->context->uplink);
            drop_survey(slot);
        }
    } else {
        log_info("%s on card %s: %s", trial_status_name(status), slot->card.device->uuid, message);
        card_suspect(&slot->card, slot->kind);
        if (slot->activity == ACTIVITY_SURVEY && ++slot->surveys->faults >= REQUEST_ATTEMPTS) {
            survey_refuse(slot->surveys->wire, message, slot->context->uplink);
            drop_survey(slot);
        } else if (opened && task && slot->activity == ACTIVITY_MEASURE) {
            measurement_blame(&slot->work, candidate, status, message);
        } else if (opened && task && slot->activity == ACTIVITY_PLAN &&
                   ++task->plan_faults >= REQUEST_ATTEMPTS) {
            task_fail(task, status, message);
        }
    }
    /* A reset also ends the other runner's context, and running out of memory may be its doing. */
    if (status == TRIAL_CRASH)
        stop_runner(slot, slot->kind);
    else
        stop_runners(slot);
}

static void take_measurement(struct slot *slot, const json_t *answer) {
    ledger_itemise(&slot->ledger, json_object_get(answer, "seconds"));
    int64_t candidate = runner_candidate(slot->runners[slot->kind]);
    enum trial_status status;
    const char *message;
    if (measurement_find_fault(answer, &candidate, &status, &message)) {
        take_fault(slot, true, candidate, status, message);
        return;
    }
    const struct health *health = card_health(&slot->card, 0);
    if (health->lost) {
        take_fault(slot, true, -1, TRIAL_DEVICE_LOST, "the driver reports the card as lost");
        return;
    }
    if (!slot->work.task)
        return;
    slot->disturbed_runs = health_is_disturbed(health) ? slot->disturbed_runs + 1 : 0;
    enum measurement_outcome outcome =
        measurement_judge(&slot->work, answer, health, slot->disturbed_runs <= DISTURBED_RUNS_MAX);
    if (outcome == MEASUREMENT_DISTURBED)
        slot->card.resume_at = clock_now() + RETAKE_PAUSE_SECONDS * slot->work.group->next->retakes;
    if (outcome != MEASUREMENT_NO_MEMORY) {
        slot->holds_inputs[slot->kind] |= answer_status(answer) == TRIAL_OK;
    } else {
        for (enum runner_kind kind = 0; kind < RUNNER_KINDS; kind++)
            if (slot->holds_inputs[kind])
                stop_runner(slot, kind);
    }
    struct runner *runner = slot->runners[slot->kind];
    if (runner && runner_memory_growth(runner) > slot->context->settings->runner_growth_bytes) {
        log_info("replacing the runner of card %s, whose memory has grown",
                 slot->card.device->uuid);
        stop_runner(slot, slot->kind);
    }
}

static void take_answer(struct slot *slot, const json_t *answer) {
    enum trial_status status = answer_status(answer);
    bool fatal = json_get_bool(answer, "fatal");
    if (slot->activity == ACTIVITY_MEASURE) {
        take_measurement(slot, answer);
    } else if (status != TRIAL_OK &&
               (fatal || status == TRIAL_DEVICE_LOST || slot->activity == ACTIVITY_SELFTEST)) {
        take_fault(slot, true, -1, status, answer_message(answer));
    } else if (slot->activity == ACTIVITY_SELFTEST) {
        card_selftest_passed(&slot->card);
    } else if (slot->activity == ACTIVITY_SURVEY) {
        double seconds[PHASES];
        take_seconds(slot, seconds);
        survey_offer(slot->surveys, answer, slot->card.device, seconds, slot->context->uplink);
        drop_survey(slot);
    } else if (slot->work.task) {
        task_plan(slot->work.task, answer, slot->card.device);
    }
    if (fatal)
        stop_runner(slot, slot->kind);
}

static void collect(struct slot *slot, enum runner_kind kind) {
    struct runner *runner = slot->runners[kind];
    json_t *answer;
    struct error why;
    enum runner_event event = runner_advance(runner, &answer, &why);
    if (event == RUNNER_QUIET)
        return;
    if (slot->activity == ACTIVITY_NONE || slot->kind != kind) {
        log_debug("an idle runner ended: %s", why.message);
        stop_runner(slot, kind);
        json_decref(answer);
        return;
    }
    if (event == RUNNER_ANSWERED) {
        take_answer(slot, answer);
    } else {
        enum trial_status status = event == RUNNER_REFUSED     ? answer_status(answer)
                                   : event == RUNNER_TIMED_OUT ? TRIAL_HANG
                                                               : TRIAL_CRASH;
        /* Only an accident is worth another try. */
        if (slot->activity == ACTIVITY_SURVEY && event != RUNNER_DIED &&
            status != TRIAL_DEVICE_LOST)
            slot->surveys->faults += event == RUNNER_REFUSED ? REQUEST_ATTEMPTS : 1;
        take_fault(slot, runner_is_open(runner), runner_candidate(runner), status, why.message);
    }
    json_decref(answer);
    slot->activity = ACTIVITY_NONE;
    slot->active_at = clock_now();
}

void slot_collect(struct slot *slot) {
    for (enum runner_kind kind = 0; kind < RUNNER_KINDS; kind++)
        if (slot->runners[kind])
            collect(slot, kind);
}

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
        if (!finished && !returned && slot->draining && !task->started)
            returned = "the worker is draining";
        if (!finished && !returned) {
            link = &task->next;
            continue;
        }
        task_conclude(unlink_task(slot, link), returned);
        take_seconds(slot, task->seconds);
        uplink_deliver(slot->context->uplink, task);
    }
}

static void begin(struct slot *slot, enum activity activity, enum runner_kind kind,
                  json_t *request) {
    const struct worker_settings *settings = slot->context->settings;
    slot->activity = activity;
    slot->kind = kind;
    struct error error;
    if (!start_runner(slot, kind, &error)) {
        json_decref(request);
        take_fault(slot, false, -1, TRIAL_CRASH, error.message);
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
    struct task *current = slot->work.task;
    struct group *group = current ? task_ready_group(current, slot->resident) : NULL;
    if (group)
        return (struct measurement){current, group};
    struct measurement choice = {0};
    for (struct task *task = slot->tasks; task; task = task->next) {
        group = task_ready_group(task, slot->resident);
        if (group && task_is_compiled(task))
            return (struct measurement){task, group};
        if (group && !choice.task)
            choice = (struct measurement){task, group};
    }
    return choice;
}

static void begin_measurement(struct slot *slot) {
    slot->work = choose_measurement(slot);
    if (!slot->work.task)
        return;
    slot->work.task->started = true;
    if (!text_equal(slot->resident, slot->work.group->problem_text)) {
        free(slot->resident);
        slot->resident = xstrdup(slot->work.group->problem_text);
    }
    begin(slot, ACTIVITY_MEASURE, slot->work.task->kind, measurement_request(&slot->work));
}

/* Planning goes before measuring, because it is what fills the compile pool. */
static void begin_next(struct slot *slot) {
    struct task *unplanned = slot->tasks;
    while (unplanned && unplanned->planned)
        unplanned = unplanned->next;
    if (slot->card.suspect) {
        begin(slot, ACTIVITY_SELFTEST, slot->card.suspect_kind,
              json_pack("{s:s}", "op", "selftest"));
    } else if (slot->surveys && !slot->draining) {
        begin(slot, ACTIVITY_SURVEY, slot->surveys->kind, survey_request(slot->surveys));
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
        stop_runners(slot);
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
    if (health_to_wire(card_health(&slot->card, HEALTH_AGE_SECONDS), health))
        state->health = health;
}
