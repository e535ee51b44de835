#include "coordinator/core/results.h"

#include "common/base/text.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/cards.h"
#include "coordinator/core/explore.h"
#include "coordinator/core/final.h"
#include "coordinator/core/pace.h"
#include "coordinator/core/usage.h"

#include <math.h>
#include <stdlib.h>

/* A result waits this long at most for other cards to report their pace. */
static const double MAX_HOLD_SECONDS = 15;
static const double FIRST_PAUSE_SECONDS = 0.25, LONGEST_PAUSE_SECONDS = 30;

void lease_end(struct core *core, struct lease *lease, enum lease_ending ending) {
    lease_close(core, lease, ending);
    switch (lease->kind) {
    case LEASE_EXPLORE:
        explore_lease_ended(core, lease, ending);
        break;
    case LEASE_FINAL:
        if (ending != LEASE_DONE)
            final_lease_undone(core, lease, ending);
        break;
    case LEASE_CALIBRATION:
        card_assignment(lease->card, lease->job)->calibrating = false;
        break;
    }
    lease_free(lease);
}

void leases_revoke(struct core *core, const struct job *job) {
    FOR_EACH_CARD(core, card) {
        for (size_t i = card->lease_count; i-- > 0;)
            if (card->leases[i]->job == job)
                lease_end(core, card->leases[i], LEASE_REVOKED);
    }
}

void leases_revoke_running(struct core *core, struct card *card, const struct job *job) {
    for (size_t i = card->lease_count; i-- > 0;)
        if (card->leases[i]->job == job && !card->leases[i]->result)
            lease_end(core, card->leases[i], LEASE_REVOKED);
}

static struct action *send_ack(struct core *core, const struct worker *worker, uint64_t task,
                               bool stored) {
    Wire__Ack ack = WIRE__ACK__INIT;
    ack.task = task;
    ack.stored = stored;
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_ACK;
    envelope.ack = &ack;
    return act_send(core, &worker->peer, &envelope);
}

static void accept(struct core *core, struct lease *lease) {
    const Wire__Result *result = lease->result->result;
    usage_count_result(lease, result);
    switch (lease->kind) {
    case LEASE_EXPLORE:
        explore_result(core, lease, result);
        break;
    case LEASE_FINAL:
        final_result(core, lease, result);
        break;
    case LEASE_CALIBRATION:
        pace_result(core, lease, result);
        break;
    }
    send_ack(core, lease->card->worker, lease->id, true);
    lease_end(core, lease, LEASE_DONE);
}

static void discard(struct core *core, struct lease *lease) {
    send_ack(core, lease->card->worker, lease->id, false);
    lease_end(core, lease, LEASE_RETURNED);
}

static void judge(struct core *core, struct lease *lease) {
    enum pace pace = card_assignment(lease->card, lease->job)->pace;
    if (lease->kind != LEASE_CALIBRATION && pace == PACE_SLOW)
        discard(core, lease);
    else if (lease->kind == LEASE_CALIBRATION || pace == PACE_TRUSTED ||
             core->now - lease->result_at > MAX_HOLD_SECONDS)
        accept(core, lease);
}

/* The card is surveyed again, after a pause that doubles with each return. */
static void take_back(struct core *core, struct lease *lease, const Wire__Result *result) {
    struct card *card = lease->card;
    const struct job *job = lease->job;
    struct assignment *assignment = card_assignment(card, job);
    if (assignment->environment)
        assignment_withdraw(
            assignment, result->returned ? result->returned : "its result did not match the task",
            core->now +
                fmin(LONGEST_PAUSE_SECONDS, FIRST_PAUSE_SECONDS * exp2(assignment->returns++)));
    discard(core, lease);
    /* Its other tasks were granted for the environment that it has left. */
    if (result->environment_json)
        leases_revoke_running(core, card, job);
}

/* A worker of 0.1.0 does not notice when a new runner has another toolchain. */
static void doubt_after_restart(const struct core *core, const struct lease *lease) {
    struct assignment *assignment = card_assignment(lease->card, lease->job);
    for (size_t i = 0; !lease->card->worker->current && i < lease->order_count; i++) {
        enum trial_status status =
            order_status(&lease->orders[i], lease->result->result->trials[i]);
        if (!assignment->doubted &&
            (status == TRIAL_CRASH || status == TRIAL_HANG || status == TRIAL_DEVICE_LOST)) {
            assignment->doubted = true;
            assignment->ask_at = core->now;
        }
    }
}

/* Fails the trials whose times the card rules out, as a current worker has done already. */
static void fail_impossible_times(const struct lease *lease) {
    const struct job *job = lease->job;
    for (size_t i = 0; i < lease->order_count; i++) {
        const struct order *order = &lease->orders[i];
        Wire__Trial *trial = lease->result->result->trials[i];
        if (trial->checks & CHECK_SPEED || !text_equal(trial->status, trial_status_name(TRIAL_OK)))
            continue;
        struct trial_work work = trial_least_work(
            job->kernel, job->problems[job->cells[order->cell].problem].values, order->batch);
        struct error why;
        bool possible = !trial->has_eager_us ||
                        trial_time_is_possible(trial->eager_us, work, lease->card->name, &why);
        for (size_t k = 0; possible && k < trial->n_samples_us; k++)
            possible = trial_time_is_possible(trial->samples_us[k], work, lease->card->name, &why);
        if (possible)
            continue;
        free(trial->status);
        free(trial->message);
        trial->status = xstrdup(trial_status_name(TRIAL_CRASH));
        trial->message = xstrdup(why.message);
        trial->n_samples_us = 0;
        trial->has_eager_us = false;
    }
}

void results_receive(struct core *core, struct worker *worker, const Wire__Envelope *envelope) {
    const Wire__Result *result = envelope->result;
    struct lease *lease = lease_find(worker, result->task);
    if (!lease) {
        send_ack(core, worker, result->task, false)->send.ask_if_stored = true;
        return;
    }
    lease->renewed_at = core->now;
    if (lease->result)
        return;
    if (result->returned || result->environment_json || result->n_trials != lease->order_count) {
        take_back(core, lease, result);
        return;
    }
    card_assignment(lease->card, lease->job)->returns = 0;
    lease->result = envelope_copy(envelope);
    lease->result_at = core->now;
    doubt_after_restart(core, lease);
    fail_impossible_times(lease);
    judge(core, lease);
}

void results_release(struct core *core) {
    FOR_EACH_CARD(core, card) {
        for (size_t i = card->lease_count; i-- > 0;)
            if (card->leases[i]->result)
                judge(core, card->leases[i]);
    }
}
