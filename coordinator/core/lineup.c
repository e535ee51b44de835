#include "coordinator/core/lineup.h"

#include "common/kernel/race.h"
#include "coordinator/core/decision.h"
#include "coordinator/core/job.h"
#include "coordinator/core/lease.h"
#include "coordinator/core/race.h"
#include "coordinator/core/stock.h"

enum {
    FINALISTS = 4,
    HURRIED_FINALISTS = 2,
    FINALISTS_CONSIDERED = 32,
    SAMPLES = 7,
    FEW_SAMPLES = 5,
    RAGGED_SAMPLES = 3,
    REMATCH_SAMPLES = 25,
};

/* A launch this long varies little and costs much, so it gets few samples. */
static const double LONG_LAUNCH_US = 300;
/* Exploring times are not so far off that a config this much behind the first could win. */
static const double OUT_OF_THE_RACE = 1.04;

struct lineup {
    struct candidate *candidates[LINEUP_MAX];
    size_t count;
};

static bool enter(struct lineup *lineup, const struct job *job, const struct cell *cell,
                  int64_t ragged, struct candidate *candidate) {
    if (!job_permits(job, cell, cell->batch, candidate) ||
        (ragged > 0 && !job_permits(job, cell, ragged, candidate)))
        return false;
    /* The default always runs, since it is what the others are measured against. */
    if (candidate != cell->fallback) {
        if (candidate->wrong)
            return false;
        for (size_t i = 0; i < cell->beaten_count; i++)
            if (cell->beaten[i] == candidate)
                return false;
    }
    for (size_t i = 0; i < lineup->count; i++)
        if (lineup->candidates[i] == candidate)
            return true;
    lineup->candidates[lineup->count++] = candidate;
    return true;
}

/* A cell that lost its winner without having been searched borrows its neighbour's finalists. */
static size_t nearest_searched(const struct job *job, const struct cell *cell) {
    size_t index = cell->search_index, place = cell - job->cells;
    while (!cell->searched && index + 1 < job->searched_count &&
           job->searched[index] + job->searched[index + 1] < 2 * place)
        index++;
    return index;
}

static struct lineup choose(struct job *job, const struct cell *cell, int64_t ragged) {
    struct lineup lineup = {0};
    if (job->phase == JOB_FINAL && job->kernel->race) {
        for (size_t i = 0; i < race_candidate_count(cell) && lineup.count + 3 < LINEUP_MAX; i++)
            enter(&lineup, job, cell, ragged, race_candidate(job, cell, i));
    } else if (job->phase == JOB_FINAL) {
        uint64_t configs[FINALISTS_CONSIDERED];
        size_t found = search_finalists(job->search, nearest_searched(job, cell), configs,
                                        FINALISTS_CONSIDERED);
        size_t wanted = job->cut_short ? HURRIED_FINALISTS : FINALISTS;
        double first_us = 0;
        for (size_t i = 0; i < found && wanted > 0; i++) {
            double time_us = search_time_us(job->search, nearest_searched(job, cell), configs[i]);
            if (lineup.count >= HURRIED_FINALISTS && time_us > OUT_OF_THE_RACE * first_us)
                break;
            first_us = lineup.count ? first_us : time_us;
            struct config *config = job_config(job, configs[i]);
            wanted -= enter(&lineup, job, cell, ragged, job_candidate(job, config));
            config_unref(config);
        }
    }
    enter(&lineup, job, cell, ragged, cell->fallback);
    enter(&lineup, job, cell, ragged, cell->current);
    enter(&lineup, job, cell, ragged, cell->shipped);
    return lineup;
}

static unsigned sample_count(const struct job *job, const struct cell *cell) {
    if (cell->rematch)
        return REMATCH_SAMPLES;
    double best_us = job->phase == JOB_FINAL && cell->searched
                         ? search_best_us(job->search, cell->search_index)
                         : cell->current_us;
    return job->cut_short || best_us > LONG_LAUNCH_US ? FEW_SAMPLES : SAMPLES;
}

/* Another size that the cell's entry serves, or 0. */
static int64_t second_batch(const struct job *job, const struct cell *cell) {
    const struct problem *problem = &job->problems[cell->problem];
    if (!job->kernel->race)
        return decision_ragged_batch(problem->keys, problem->key_count, cell->batch);
    int64_t smallest = race_smallest_batch(cell->batch);
    return smallest < cell->batch ? smallest : 0;
}

void lineup_order(struct lease *lease, struct cell *cell) {
    struct job *job = lease->job;
    int64_t ragged = second_batch(job, cell);
    struct lineup lineup = choose(job, cell, ragged);
    /* Constraints that admit nothing at a ragged size mean that the kernel never runs at one. */
    if (lineup.count == 0 && cell->beaten_count == 0) {
        ragged = 0;
        lineup = choose(job, cell, ragged);
    }
    if (lineup.count == 0)
        return;
    struct order order = {.cell = cell - job->cells,
                          .batch = cell->batch,
                          .race.samples = sample_count(job, cell),
                          .check = true,
                          .eager = true};
    for (size_t i = 0; i < lineup.count; i++) {
        order.candidate = lineup.candidates[i];
        lease_add_order(lease, order);
    }
    order.candidate = NULL;
    order.eager = false;
    lease_add_order(lease, order);
    stock_order(lease, cell, order);
    order.batch = ragged;
    /* In a race, the second size counts as much as the first. */
    order.eager = job->kernel->race;
    if (!job->kernel->race)
        order.race.samples = RAGGED_SAMPLES;
    for (size_t i = 0; ragged > 0 && i < lineup.count; i++) {
        order.candidate = lineup.candidates[i];
        lease_add_order(lease, order);
    }
}
