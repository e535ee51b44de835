#include "coordinator/core/pace.h"

#include "coordinator/core/actions.h"
#include "coordinator/core/fleet.h"
#include "coordinator/core/lease.h"
#include "coordinator/core/results.h"
#include "coordinator/core/schedule.h"
#include "coordinator/core/survey.h"

#include <math.h>
#include <stdlib.h>

enum {
    CALIBRATION_SAMPLES = 5
};

/* Healthy cards of one model differ by a few percent. */
static const double SLOW_RATIO = 1.08;
static const double CALIBRATE_EVERY_SECONDS = 15;

void pace_prepare(struct job *job) {
    /* Cells of the first problem, spread over its batch sizes: memory-bound and compute-bound. */
    const struct problem *problem = &job->problems[0];
    for (size_t i = 0; i < PACE_CELLS; i++) {
        size_t cell = problem->first_cell + (2 * i + 1) * problem->cell_count / (2 * PACE_CELLS);
        if (job->cells[cell].fallback &&
            (job->pace_cell_count == 0 || job->pace_cells[job->pace_cell_count - 1] != cell))
            job->pace_cells[job->pace_cell_count++] = cell;
    }
}

void pace_result(struct core *core, const struct lease *lease, const Wire__Result *result) {
    struct post *post = card_post(lease->card, lease->job);
    double reading = 0;
    post->read_at = core->now;
    for (size_t i = 0; i < lease->order_count; i++) {
        const Wire__Trial *trial = result->trials[i];
        post->unreadable = order_status(&lease->orders[i], trial) != TRIAL_OK;
        if (post->unreadable)
            return;
        double least = INFINITY;
        for (size_t k = 0; k < trial->n_samples_us; k++)
            least = fmin(least, trial->samples_us[k]);
        reading += log(least) / lease->order_count;
    }
    memmove(post->readings + 1, post->readings, (PACE_READINGS - 1) * sizeof reading);
    post->readings[0] = reading;
    if (post->reading_count < PACE_READINGS)
        post->reading_count++;
}

static void calibrate(struct core *core, struct card *card, struct post *post) {
    struct job *job = post->job;
    struct lease *lease = lease_new(job, card, LEASE_CALIBRATION);
    for (size_t i = 0; i < job->pace_cell_count; i++) {
        const struct cell *cell = &job->cells[job->pace_cells[i]];
        lease_add_order(lease, (struct order){.cell = job->pace_cells[i],
                                              .batch = cell->batch,
                                              .candidate = cell->fallback,
                                              .race.samples = CALIBRATION_SAMPLES});
    }
    lease->seconds = lease->order_count * job->trial_seconds;
    post->calibrating = true;
    lease_grant(core, lease);
}

static int compare_reals(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The lower median of the latest readings, so that at least half of the cards keep pace. NAN
 * while there are none to compare. */
static double peer_reading(struct core *core, const struct job *job, size_t *serving) {
    double *readings = NULL;
    size_t count = 0;
    FOR_EACH_CARD(core, card) {
        const struct post *post = survey_serving(card, job);
        if (!post || post->unreadable)
            continue;
        ++*serving;
        if (post->reading_count > 0)
            *ARRAY_APPEND(readings, count) = post->readings[0];
    }
    double reading = NAN;
    if (count >= 2) {
        qsort(readings, count, sizeof *readings, compare_reals);
        reading = readings[(count - 1) / 2];
    }
    free(readings);
    return reading;
}

static enum pace compare_pace(const struct post *post, double peers) {
    if (post->reading_count == 0 || isnan(peers))
        return PACE_UNKNOWN;
    size_t slow = 0;
    while (slow < post->reading_count && post->readings[slow] > peers + log(SLOW_RATIO))
        slow++;
    if (slow == 0)
        return PACE_TRUSTED;
    return slow == PACE_READINGS ? PACE_SLOW : PACE_SUSPECT;
}

static void flag(struct core *core, struct card *card, double slowdown) {
    if ((card->slowdown > 0) != (slowdown > 0)) {
        card->worker->changed = true;
        act_log(core, slowdown > 0, "card %s on %s %s", card->uuid, card->worker->host,
                slowdown > 0 ? "is slower than its peers, and gets no work while they serve"
                             : "keeps pace with its peers again");
    }
    card->slowdown = slowdown;
}

void pace_review(struct core *core, struct job *job) {
    size_t serving = 0;
    double peers = peer_reading(core, job, &serving);
    bool comparable = serving >= 2 && job->pace_cell_count > 0;
    FOR_EACH_CARD(core, card) {
        struct post *post = survey_serving(card, job);
        if (!post)
            continue;
        post->pace = PACE_TRUSTED;
        if (comparable && !post->unreadable) {
            post->pace = compare_pace(post, peers);
            if (post->pace == PACE_SLOW || post->pace == PACE_TRUSTED)
                flag(core, card, post->pace == PACE_SLOW ? exp(post->readings[0] - peers) : 0);
        }
        bool due = core->now - post->read_at > CALIBRATE_EVERY_SECONDS ||
                   (!post->unreadable && (post->reading_count == 0 || post->pace == PACE_SUSPECT));
        if (comparable && due && !post->calibrating && schedule_may_grant(core, card))
            calibrate(core, card, post);
    }
}
