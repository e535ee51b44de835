#include "coordinator/core/schedule.h"

#include "coordinator/core/cards.h"
#include "coordinator/core/final.h"
#include "coordinator/core/job.h"
#include "coordinator/core/pace.h"
#include "coordinator/core/phase.h"
#include "coordinator/core/placement.h"
#include "coordinator/core/race.h"
#include "coordinator/core/results.h"
#include "coordinator/core/survey.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* Proposing is slow, and no message leaves before the tick ends. */
    PROPOSALS_PER_TICK = 4,
};

/* The horizon is the work to queue on a card: twice the time of a compile, within these bounds. */
static const double MIN_HORIZON_SECONDS = 2, MAX_HORIZON_SECONDS = 30;
static const double USAGE_HALF_LIFE_SECONDS = 20;

static void count_usable(struct core *core, struct job *job) {
    const struct worker *last = NULL;
    job->usable_cards = job->usable_hosts = job->usable_slots = job->current_cards = 0;
    FOR_EACH_CARD(core, card) {
        struct assignment *assignment = card_assignment(card, job);
        if (!assignment)
            continue;
        assignment->usable = card_serving(card, job) && assignment->pace <= PACE_UNKNOWN;
        if (!assignment->usable)
            continue;
        assignment->rank = job->usable_cards++;
        job->current_cards += card->worker->current;
        if (card->worker != last) {
            job->usable_hosts++;
            job->usable_slots += card->worker->compile_slots;
        }
        last = card->worker;
    }
}

static void prepare_job(struct core *core, struct job *job) {
    if (job->phase == JOB_DONE)
        return;
    if (!core->stopping && !race_waits(job))
        survey_cards(core, job);
    if (job_has_work(job)) {
        pace_review(core, job);
        core->horizon = fmax(core->horizon, fmin(2 * job->compile_seconds, MAX_HORIZON_SECONDS));
    }
    count_usable(core, job);
}

static void advance_jobs(struct core *core) {
    for (size_t i = 0; i < core->campaign_count; i++)
        for (size_t k = 0; k < core->campaigns[i]->job_count; k++)
            phase_advance(core, core->campaigns[i]->jobs[k]);
}

static int compare_usage(const void *left, const void *right) {
    const struct campaign *a = *(struct campaign *const *)left;
    const struct campaign *b = *(struct campaign *const *)right;
    if (a->usage != b->usage)
        return a->usage < b->usage ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* Jobs run one after the other, which keeps their inputs on the card. Under a time limit they take
 * turns, so that each has been searched when it comes. */
static size_t first_job(const struct campaign *campaign) {
    size_t first = 0;
    for (size_t i = 1; isfinite(campaign->deadline) && i < campaign->job_count; i++)
        if (campaign->jobs[i]->granted_seconds < campaign->jobs[first]->granted_seconds)
            first = i;
    return first;
}

/* Offers the card to the campaign that has had least for its priority, then to the others. */
static bool grant_one(struct core *core, struct card *card) {
    if (!card_may_take(core, card))
        return false;
    for (size_t i = 0; i < core->campaign_count; i++) {
        const struct campaign *campaign = core->campaigns[i];
        for (size_t k = 0, first = first_job(campaign); k < campaign->job_count; k++) {
            struct job *job = campaign->jobs[(first + k) % campaign->job_count];
            struct assignment *assignment = job_has_work(job) ? card_assignment(card, job) : NULL;
            if (!assignment || !assignment->usable)
                continue;
            enum grant grant = job->search ? placement_grant(core, card, assignment) : GRANT_NONE;
            if (grant == GRANT_NONE)
                grant = final_grant(core, card, assignment);
            if (grant == GRANT_MADE)
                qsort(core->campaigns, core->campaign_count, sizeof *core->campaigns,
                      compare_usage);
            /* A campaign that waits only for the next tick's proposals keeps its turn. */
            if (grant != GRANT_NONE || (core->proposals_left == 0 && core->tick_again))
                return grant == GRANT_MADE;
        }
    }
    return false;
}

struct bid {
    struct card *card;
    double load;
    size_t place;
};

static int compare_bids(const void *left, const void *right) {
    const struct bid *a = left, *b = right;
    if (a->load != b->load)
        return a->load < b->load ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

/* In each round, every card that still takes work gets one task, the least loaded first. */
static void fill_cards(struct core *core) {
    struct bid *bids = NULL;
    size_t count = 0;
    FOR_EACH_CARD(core, card) {
        /* Among equals, hosts take turns. */
        size_t place = (card - card->worker->cards) * core->worker_count + card_host;
        if (card->assignment_count > 0)
            *ARRAY_APPEND(bids, count) = (struct bid){.card = card, .place = place};
    }
    placement_weigh(core);
    while (count > 0) {
        for (size_t i = 0; i < count; i++)
            bids[i].load = bids[i].card->queued_seconds + bids[i].card->worker->backlog_seconds;
        qsort(bids, count, sizeof *bids, compare_bids);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            if (grant_one(core, bids[i].card))
                bids[kept++] = bids[i];
        count = kept;
    }
    free(bids);
}

void schedule(struct core *core, double gap) {
    if (core->campaign_count == 0)
        return;
    core->horizon = MIN_HORIZON_SECONDS;
    core->proposals_left = PROPOSALS_PER_TICK;
    for (size_t i = 0; i < core->campaign_count; i++) {
        struct campaign *campaign = core->campaigns[i];
        campaign->usage *= exp2(-gap / USAGE_HALF_LIFE_SECONDS);
        for (size_t k = 0; k < campaign->job_count; k++)
            prepare_job(core, campaign->jobs[k]);
    }
    results_release(core);
    advance_jobs(core);
    qsort(core->campaigns, core->campaign_count, sizeof *core->campaigns, compare_usage);
    fill_cards(core);
    advance_jobs(core);
}
