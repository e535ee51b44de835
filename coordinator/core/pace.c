#include "coordinator/core/pace.h"

#include "coordinator/core/actions.h"
#include "coordinator/core/cards.h"
#include "coordinator/core/lease.h"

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
    struct assignment *assignment = card_assignment(lease->card, lease->job);
    double reading = 0;
    assignment->read_at = core->now;
    for (size_t i = 0; i < lease->order_count; i++) {
        const Wire__Trial *trial = result->trials[i];
        assignment->unreadable = order_status(&lease->orders[i], trial) != TRIAL_OK;
        if (assignment->unreadable)
            return;
        double least = INFINITY;
        for (size_t k = 0; k < trial->n_samples_us; k++)
            least = fmin(least, trial->samples_us[k]);
        reading += log(least) / lease->order_count;
    }
    memmove(assignment->readings + 1, assignment->readings, (PACE_READINGS - 1) * sizeof reading);
    assignment->readings[0] = reading;
    if (assignment->reading_count < PACE_READINGS)
        assignment->reading_count++;
}

static void calibrate(struct core *core, struct card *card, struct assignment *assignment) {
    struct job *job = assignment->job;
    struct lease *lease = lease_new(job, card, LEASE_CALIBRATION);
    for (size_t i = 0; i < job->pace_cell_count; i++) {
        const struct cell *cell = &job->cells[job->pace_cells[i]];
        lease_add_order(lease, (struct order){.cell = job->pace_cells[i],
                                              .batch = cell->batch,
                                              .candidate = cell->fallback,
                                              .race.samples = CALIBRATION_SAMPLES});
    }
    lease->seconds = lease->order_count * job->trial_seconds;
    assignment->calibrating = true;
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
        const struct assignment *assignment = card_serving(card, job);
        if (!assignment || assignment->unreadable)
            continue;
        ++*serving;
        if (assignment->reading_count > 0)
            *ARRAY_APPEND(readings, count) = assignment->readings[0];
    }
    double reading = NAN;
    if (count >= 2) {
        qsort(readings, count, sizeof *readings, compare_reals);
        reading = readings[(count - 1) / 2];
    }
    free(readings);
    return reading;
}

static enum pace compare_pace(const struct assignment *assignment, double peers) {
    if (assignment->reading_count == 0 || isnan(peers))
        return PACE_UNKNOWN;
    size_t slow = 0;
    while (slow < assignment->reading_count && assignment->readings[slow] > peers + log(SLOW_RATIO))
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
        struct assignment *assignment = card_serving(card, job);
        if (!assignment)
            continue;
        assignment->pace = PACE_TRUSTED;
        if (comparable && !assignment->unreadable) {
            assignment->pace = compare_pace(assignment, peers);
            if (assignment->pace == PACE_SLOW || assignment->pace == PACE_TRUSTED)
                flag(core, card,
                     assignment->pace == PACE_SLOW ? exp(assignment->readings[0] - peers) : 0);
        }
        bool due = core->now - assignment->read_at > CALIBRATE_EVERY_SECONDS ||
                   (!assignment->unreadable &&
                    (assignment->reading_count == 0 || assignment->pace == PACE_SUSPECT));
        if (comparable && due && !assignment->calibrating && card_may_take(core, card))
            calibrate(core, card, assignment);
    }
}
