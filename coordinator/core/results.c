#include "coordinator/core/results.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/campaign.h"
#include "coordinator/core/explore.h"
#include "coordinator/core/final.h"
#include "coordinator/core/fleet.h"
#include "coordinator/core/lease.h"
#include "coordinator/core/pace.h"
#include "coordinator/core/survey.h"

#include <math.h>

/* A peer that never reports its pace must not hold up the others. */
static const double MAX_HOLD_SECONDS = 15;
static const double ESTIMATE_GAIN = 0.15;
static const double SHORTEST_SAMPLE_US = 1e-6, LONGEST_SAMPLE_US = 1e12;

enum trial_status order_status(const struct order *order, const Wire__Trial *trial) {
    enum trial_status status;
    if (!trial_status_parse(trial->status, &status))
        return TRIAL_CRASH;
    if (status != TRIAL_OK)
        return status;
    if (trial->n_samples_us == 0 || (order->check && !trial->has_error))
        return TRIAL_CRASH;
    for (size_t i = 0; i < trial->n_samples_us; i++)
        if (trial->samples_us[i] < SHORTEST_SAMPLE_US || trial->samples_us[i] > LONGEST_SAMPLE_US)
            return TRIAL_CRASH;
    return TRIAL_OK;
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

/* The first readings replace the guess. Later, one that is far off has a bounded effect. */
static void blend(double *estimate, unsigned *readings, double seen) {
    if (seen <= 0)
        return;
    double bounded = *readings > 0 ? fmin(seen, 10 * *estimate) : seen;
    *estimate += fmax(ESTIMATE_GAIN, 1.0 / ++*readings) * (bounded - *estimate);
}

/* Adds the result's breakdown to the campaign's, and gives the time that the card worked. */
static double count_seconds(struct job *job, const Wire__Result *result) {
    double working = 0;
    for (size_t i = 0; i < result->n_seconds; i++) {
        const char *part = result->seconds[i]->key;
        double seconds = campaign_add_seconds(job->campaign, part, result->seconds[i]->value);
        if (part && !text_starts_with(part, "compile") && !text_equal(part, "idle") &&
            !text_equal(part, "start"))
            working += seconds;
        job->phase_seconds += text_equal(part, "compile wait") ? seconds : 0;
    }
    job->phase_seconds += working;
    return working;
}

static void count_result(const struct lease *lease, const Wire__Result *result) {
    struct job *job = lease->job;
    double working = count_seconds(job, result);
    size_t timed = 0;
    double compile_seconds = 0;
    for (size_t i = 0; i < result->n_trials; i++) {
        const Wire__Trial *trial = result->trials[i];
        bool vendor = !lease->orders[i].probe && !lease->orders[i].candidate;
        compile_seconds = fmax(compile_seconds, trial->compile_seconds);
        if (text_equal(trial->status, "ok"))
            timed++;
        else if (!vendor && !text_equal(trial->status, "skipped"))
            json_object_set_new(job->failures, trial->status,
                                json_integer(json_get_int(job->failures, trial->status, 0) + 1));
    }
    /* The grant charged the campaign an estimate. */
    job->campaign->usage =
        fmax(0, job->campaign->usage + (working - lease->seconds) / job->campaign->priority);
    job->trials += result->n_trials;
    lease->card->recent_trials += result->n_trials;
    if (lease->new_binaries > 0)
        blend(&job->compile_seconds, &job->compile_readings, compile_seconds);
    if (timed > 0 && lease->kind == LEASE_EXPLORE)
        blend(&job->trial_seconds, &job->trial_readings, working / result->n_trials);
    if (timed > 0 && lease->kind == LEASE_FINAL)
        blend(&job->final_seconds, &job->final_readings, working);
}

static void accept(struct core *core, struct lease *lease) {
    const Wire__Result *result = lease->result->result;
    count_result(lease, result);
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
    enum pace pace = card_post(lease->card, lease->job)->pace;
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
        send_ack(core, worker, result->task, false)->kind = ACTION_ACK_IF_STORED;
        return;
    }
    lease->renewed_at = core->now;
    if (lease->result)
        return;
    if (result->returned || result->n_trials != lease->order_count) {
        survey_again(core, lease->card, lease->job,
                     result->returned ? result->returned : "its result did not match the task");
        discard(core, lease);
        return;
    }
    card_post(lease->card, lease->job)->returns = 0;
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
