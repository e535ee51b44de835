#include "coordinator/core/results.h"

#include "coordinator/core/actions.h"
#include "coordinator/core/cards.h"
#include "coordinator/core/explore.h"
#include "coordinator/core/final.h"
#include "coordinator/core/pace.h"
#include "coordinator/core/usage.h"

#include <math.h>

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
    struct assignment *assignment = card_assignment(lease->card, lease->job);
    if (result->returned || result->n_trials != lease->order_count) {
        /* The card is surveyed again, after a pause that doubles with each return. */
        if (assignment->environment)
            assignment_withdraw(
                assignment,
                result->returned ? result->returned : "its result did not match the task",
                core->now +
                    fmin(LONGEST_PAUSE_SECONDS, FIRST_PAUSE_SECONDS * exp2(assignment->returns++)));
        discard(core, lease);
        return;
    }
    assignment->returns = 0;
    lease->result = envelope_copy(envelope);
    lease->result_at = core->now;
    judge(core, lease);
}

void results_release(struct core *core) {
    FOR_EACH_CARD(core, card) {
        for (size_t i = card->lease_count; i-- > 0;)
            if (card->leases[i]->result)
                judge(core, card->leases[i]);
    }
}
