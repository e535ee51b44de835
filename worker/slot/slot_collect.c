/* What a slot makes of its runners' answers, and of their deaths. */
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "worker/child/answer.h"
#include "worker/slot/slot_state.h"

enum {
    /* For a survey or a plan, which run no candidate. */
    REQUEST_ATTEMPTS = 3,
    /* A card that is disturbed for this many runs on end will stay so, and retakes only cost. */
    DISTURBED_RUNS_MAX = 9,
};

static const double RETAKE_PAUSE_SECONDS = 0.05;

static bool stock_was_running(const struct slot *slot, int64_t candidate) {
    return slot->activity == ACTIVITY_MEASURE
               ? measurement_runs_stock(&slot->work, candidate)
               : slot->activity == ACTIVITY_PLAN && task_needs_stock(slot->work.task);
}

void slot_take_fault(struct slot *slot, bool opened, int64_t candidate, enum trial_status status,
                     const char *message) {
    struct task *task = slot->work.task;
    if (slot->activity == ACTIVITY_SELFTEST) {
        card_selftest_failed(&slot->card, message, slot->context->settings->quarantine_seconds);
    } else if (slot->activity == ACTIVITY_SURVEY && status != TRIAL_DEVICE_LOST) {
        /* What keeps a runner from starting is usually the installation, not the card. */
        if (++slot->surveys->faults >= REQUEST_ATTEMPTS) {
            survey_refuse(slot->surveys->wire, message, slot->context->uplink);
            slot_drop_survey(slot);
        }
    } else {
        log_info("%s on card %s: %s", trial_status_name(status), slot->card.device->uuid, message);
        card_suspect(&slot->card, slot->kind);
        if (opened && task && stock_was_running(slot, candidate))
            offer_blame_stock(offers_find(&slot->offers, task->wire->job), message);
        if (slot->activity == ACTIVITY_SURVEY && ++slot->surveys->faults >= REQUEST_ATTEMPTS) {
            survey_refuse(slot->surveys->wire, message, slot->context->uplink);
            slot_drop_survey(slot);
        } else if (opened && task && slot->activity == ACTIVITY_MEASURE) {
            measurement_blame(&slot->work, candidate, status, message);
        } else if (opened && task && ++task->plan_faults >= REQUEST_ATTEMPTS) {
            task_fail(task, status, message);
        }
    }
    /* A reset also ends the other runner's context, and running out of memory may be its doing. */
    if (status == TRIAL_CRASH)
        slot_stop_runner(slot, slot->kind);
    else
        slot_stop_runners(slot);
}

static void take_measurement(struct slot *slot, const json_t *answer) {
    ledger_itemise(&slot->ledger, json_object_get(answer, "seconds"));
    int64_t candidate = runner_candidate(slot->runners[slot->kind]);
    enum trial_status status;
    const char *message;
    if (measurement_find_fault(answer, &candidate, &status, &message)) {
        slot_take_fault(slot, true, candidate, status, message);
        return;
    }
    const struct health *health =
        card_end_measurement(&slot->card, slot->work.task && slot->work.task->wire->final);
    if (health->lost) {
        slot_take_fault(slot, true, -1, TRIAL_DEVICE_LOST, "the driver reports the card as lost");
        return;
    }
    if (!slot->work.task)
        return;
    slot->disturbed_runs = health_is_disturbed(health) ? slot->disturbed_runs + 1 : 0;
    enum measurement_outcome outcome =
        measurement_judge(&slot->work, answer, health, slot->disturbed_runs <= DISTURBED_RUNS_MAX);
    twins_note(&slot->twins, &slot->work);
    if (outcome == MEASUREMENT_DISTURBED)
        slot->card.resume_at = clock_now() + RETAKE_PAUSE_SECONDS * slot->work.group->next->retakes;
    if (outcome != MEASUREMENT_NO_MEMORY) {
        slot->holds_inputs[slot->kind] |= answer_status(answer) == TRIAL_OK;
    } else {
        for (enum runner_kind kind = 0; kind < RUNNER_KINDS; kind++)
            if (slot->holds_inputs[kind])
                slot_stop_runner(slot, kind);
    }
    struct runner *runner = slot->runners[slot->kind];
    if (runner && runner_memory_growth(runner) > slot->context->settings->runner_growth_bytes) {
        log_info("replacing the runner of card %s, whose memory has grown",
                 slot->card.device->uuid);
        slot_stop_runner(slot, slot->kind);
    }
}

static void take_answer(struct slot *slot, const json_t *answer) {
    enum trial_status status = answer_status(answer);
    bool fatal = json_get_bool(answer, "fatal");
    if (slot->activity == ACTIVITY_MEASURE) {
        take_measurement(slot, answer);
    } else if (status != TRIAL_OK &&
               (fatal || status == TRIAL_DEVICE_LOST || slot->activity == ACTIVITY_SELFTEST)) {
        slot_take_fault(slot, true, -1, status, answer_message(answer));
    } else if (slot->activity == ACTIVITY_SELFTEST) {
        card_selftest_passed(&slot->card);
    } else if (slot->activity == ACTIVITY_SURVEY) {
        if (runner_warning(slot->runners[slot->kind]) && !slot->warned++)
            log_warning("%s", runner_warning(slot->runners[slot->kind]));
        double seconds[PHASES];
        slot_take_seconds(slot, seconds);
        char *environment = survey_environment(slot->surveys, answer, slot->card.device);
        survey_offer(slot->surveys, answer, environment, seconds, slot->context->uplink);
        offers_add(&slot->offers, slot_unlink_survey(slot), environment);
    } else if (slot->work.task && slot->activity == ACTIVITY_CONFIRM) {
        struct served_job *offer = offers_find(&slot->offers, slot->work.task->wire->job);
        offer_confirm(offer, survey_environment(offer->survey, answer, slot->card.device));
    } else if (slot->work.task) {
        task_plan(slot->work.task, answer, slot->card.device);
    }
    if (fatal)
        slot_stop_runner(slot, slot->kind);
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
        slot_stop_runner(slot, kind);
        json_decref(answer);
        return;
    }
    if (event == RUNNER_ANSWERED) {
        take_answer(slot, answer);
    } else if (event == RUNNER_TIMED_OUT && runner_building_seconds(runner) > 0 &&
               slot->activity == ACTIVITY_MEASURE && slot->work.task &&
               !measurement_runs_stock(&slot->work, runner_candidate(runner))) {
        /* Nothing was launched, so the card is not suspect. */
        error_set(&why, ERROR_FAILED, "the driver's compile took more than %.4g s",
                  slot->context->settings->runner.build_seconds);
        measurement_fail_build(&slot->work, runner_candidate(runner), why.message);
        slot_stop_runner(slot, kind);
    } else {
        enum trial_status status = event == RUNNER_REFUSED     ? answer_status(answer)
                                   : event == RUNNER_TIMED_OUT ? TRIAL_HANG
                                                               : TRIAL_CRASH;
        /* Only an accident is worth another try. */
        if (slot->activity == ACTIVITY_SURVEY && event != RUNNER_DIED &&
            status != TRIAL_DEVICE_LOST)
            slot->surveys->faults += event == RUNNER_REFUSED ? REQUEST_ATTEMPTS : 1;
        slot_take_fault(slot, runner_is_open(runner), runner_candidate(runner), status,
                        why.message);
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
