#include "coordinator/core/schedule.h"

#include "coordinator/core/campaign.h"
#include "coordinator/core/final.h"
#include "coordinator/core/fleet.h"
#include "coordinator/core/job.h"
#include "coordinator/core/pace.h"
#include "coordinator/core/placement.h"
#include "coordinator/core/results.h"
#include "coordinator/core/survey.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* Proposing takes time, in which finished tasks would wait to be sent. */
    PROPOSALS_PER_TICK = 4,
    MAX_QUEUED_TASKS = 512,
};

/* A card's queue covers the compiles of its last task twice over. */
static const double MIN_HORIZON_SECONDS = 2, MAX_HORIZON_SECONDS = 30;
static const double USAGE_HALF_LIFE_SECONDS = 20;

void schedule_admit(const struct core *core, struct campaign *campaign) {
    double least = INFINITY;
    for (size_t i = 0; i < core->campaign_count; i++) {
        const struct campaign *other = core->campaigns[i];
        if (other != campaign && other->usage > 0 && campaigns_compete(other, campaign))
            least = fmin(least, other->usage);
    }
    if (campaign->usage == 0 && isfinite(least))
        campaign->usage = least;
}

bool schedule_may_grant(const struct core *core, const struct card *card) {
    const struct worker *worker = card->worker;
    for (size_t i = 0; i < worker->card_count; i++)
        if (worker->cards[i].lease_count > 0 && worker->cards[i].leases[0]->alone)
            return false;
    return !core->stopping && card_available(card) && card->lease_count < MAX_QUEUED_TASKS;
}

bool schedule_has_room(const struct core *core, const struct card *card, double coming) {
    return card->lease_count < 2 || card->queued_seconds + coming < core->horizon;
}

static void count_usable(struct core *core, struct job *job) {
    const struct worker *last = NULL;
    job->usable_cards = job->usable_hosts = job->usable_slots = 0;
    FOR_EACH_CARD(core, card) {
        struct post *post = card_post(card, job);
        if (!post)
            continue;
        post->usable = survey_serving(card, job) && post->pace <= PACE_UNKNOWN;
        if (!post->usable)
            continue;
        post->rank = job->usable_cards++;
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
    if (!core->stopping)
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
            job_advance(core, core->campaigns[i]->jobs[k]);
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
    if (!schedule_may_grant(core, card))
        return false;
    for (size_t i = 0; i < core->campaign_count; i++) {
        const struct campaign *campaign = core->campaigns[i];
        for (size_t k = 0, first = first_job(campaign); k < campaign->job_count; k++) {
            struct job *job = campaign->jobs[(first + k) % campaign->job_count];
            struct post *post = job_has_work(job) ? card_post(card, job) : NULL;
            if (!post || !post->usable)
                continue;
            enum grant grant = job->search ? placement_grant(core, card, post) : GRANT_NONE;
            if (grant == GRANT_NONE)
                grant = final_grant(core, card, post);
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
        if (card->post_count > 0)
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
