#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "worker/slot/slot_state.h"

#include <inttypes.h>
#include <stdlib.h>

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

void slot_stop_runner(struct slot *slot, enum runner_kind kind) {
    runner_stop(slot->runners[kind]);
    slot->runners[kind] = NULL;
    slot->holds_inputs[kind] = false;
    offers_doubt(&slot->offers, kind);
}

void slot_stop_runners(struct slot *slot) {
    for (enum runner_kind kind = 0; kind < RUNNER_KINDS; kind++)
        slot_stop_runner(slot, kind);
}

bool slot_start_runner(struct slot *slot, enum runner_kind kind, struct error *error) {
    if (!slot->runners[kind])
        slot->runners[kind] = runner_start(&slot->context->settings->runner, kind, RUNNER_MEASURE,
                                           slot->card.device, error);
    return slot->runners[kind] != NULL;
}

struct survey *slot_unlink_survey(struct slot *slot) {
    struct survey *survey = slot->surveys;
    slot->surveys = survey->next;
    return survey;
}

void slot_drop_survey(struct slot *slot) {
    survey_free(slot_unlink_survey(slot));
}

struct task *slot_unlink_task(struct slot *slot, struct task **link) {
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
    slot_stop_runners(slot);
    while (slot->surveys)
        slot_drop_survey(slot);
    while (slot->tasks)
        task_free(slot_unlink_task(slot, &slot->tasks));
    offers_free(&slot->offers);
    card_close(&slot->card);
    twins_clear(&slot->twins);
    free(slot->resident);
    free(slot);
}

void slot_warm(struct slot *slot, enum runner_kind kind) {
    struct error ignored; /* the survey meets it again, and reports it */
    if (slot->card.state == CARD_READY && jobs_suit_card(kind, slot->card.device, &ignored) &&
        slot_start_runner(slot, kind, &ignored))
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
            task_free(slot_unlink_task(slot, link));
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

void slot_take_seconds(struct slot *slot, double seconds[PHASES]) {
    ledger_take(&slot->ledger, seconds);
    seconds[PHASE_COMPILE] = pool_take_seconds(slot->context->pool);
}
