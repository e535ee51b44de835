#include "coordinator/core/explore.h"

#include "common/base/json.h"
#include "common/base/stats.h"
#include "common/base/text.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/final.h"
#include "coordinator/core/hints.h"
#include "coordinator/core/job.h"
#include "coordinator/core/probe.h"
#include "coordinator/core/wrong.h"
#include "coordinator/search/prior.h"

#include <math.h>
#include <stdlib.h>

enum {
    STRAGGLERS_ONE_IN = 16
};

static const double LATE_COMPILE_FACTOR = 3;
/* A late probe must beat a cell's leader by this factor for the final to be run again. */
static const double LATE_LEAD = 1.01;

static bool allowed(void *context, size_t index, uint64_t config) {
    const struct job *job = context;
    const struct cell *cell = &job->cells[job->searched[index]];
    return kernel_rules_searchable(job->rules, job->problems[cell->problem].values, cell->batch,
                                   config);
}

static void join_group(struct job *job, size_t index) {
    struct cell *cell = &job->cells[index];
    while (cell->group < job->group_count &&
           !text_equal(job->groups[cell->group].specialisation, cell->specialisation))
        cell->group++;
    if (cell->group == job->group_count)
        *ARRAY_APPEND(job->groups, job->group_count) =
            (struct group){.specialisation = cell->specialisation, .binaries = cell->binaries};
    struct group *group = &job->groups[cell->group];
    struct series *series =
        group->series_count > 0 ? &group->series[group->series_count - 1] : NULL;
    if (!series || job->cells[series->cells[0]].problem != cell->problem)
        series = ARRAY_APPEND(group->series, group->series_count);
    *ARRAY_APPEND(series->cells, series->cell_count) = index;
    group->cell_count++;
    cell->series = group->series_count - 1;
    cell->searched = true;
    cell->search_index = job->searched_count;
    *ARRAY_APPEND(job->searched, job->searched_count) = index;
}

static enum search_strategy strategy_of(const struct job *job) {
    const char *name = job->campaign->request.strategy;
    if (text_equal(name, "random"))
        return SEARCH_RANDOM;
    return text_equal(name, "exhaustive") ? SEARCH_EXHAUSTIVE : SEARCH_MODEL;
}

/* The steps of the campaign's traffic for which a server takes this cell's entry: the nearest. */
static double steps_served(const struct job *job, const struct cell *cell) {
    const struct problem *problem = &job->problems[cell->problem];
    const struct cell *first = &job->cells[problem->first_cell];
    int64_t above = cell > first ? (cell[-1].batch + cell->batch) / 2 : 0;
    int64_t most =
        cell < first + problem->cell_count - 1 ? (cell->batch + cell[1].batch) / 2 : INT64_MAX;
    double steps = 0;
    size_t i;
    json_t *row;
    json_array_foreach (job->campaign->request.traffic, i, row) {
        int64_t size = json_get_int(row, "M", 0);
        steps += size > above && size <= most ? fmax(json_get_real(row, "steps", 0), 0) : 0;
    }
    return steps;
}

void explore_begin(struct job *job) {
    struct search_cell *cells = xcalloc(job->cell_count, sizeof *cells);
    size_t problems = 0;
    for (size_t i = 0; i < job->cell_count; i++) {
        const struct cell *cell = &job->cells[i];
        if (cell->reused || cell_recheck_passed(cell))
            continue;
        size_t index = job->searched_count;
        problems += index == 0 || job->cells[job->searched[index - 1]].problem != cell->problem;
        join_group(job, i);
        cells[index] =
            (struct search_cell){cell->group, problems - 1, cell->batch, steps_served(job, cell)};
    }
    unsigned *binaries = xcalloc(job->group_count, sizeof *binaries);
    for (size_t i = 0; i < job->group_count; i++)
        binaries[i] = job->groups[i].binaries;
    json_t *prior = job->built_in ? prior_built_in(job->kernel->name) : NULL;
    const struct search_setup setup = {
        .space = kernel_rules_space(job->rules),
        .cells = cells,
        .cell_count = job->searched_count,
        .group_binaries = binaries,
        .group_count = job->group_count,
        .budget = job->campaign->request.budget,
        .seed = job->campaign->request.seed,
        .strategy = strategy_of(job),
        .allowed = allowed,
        .context = job,
        .familiar = prior_is_trusted(prior, job->campaign->device_model),
        .may_be_cut_short = isfinite(job->campaign->deadline),
    };
    job->search = search_new(&setup);
    hints_give(job);
    prior_hint(prior, &setup, job->search);
    json_decref(prior);
    free(binaries);
    free(cells);
}

void explore_free(struct job *job) {
    probes_clear(job);
    if (job->search)
        search_free(job->search);
    for (size_t i = 0; i < job->group_count; i++) {
        for (size_t k = 0; k < job->groups[i].series_count; k++)
            free(job->groups[i].series[k].cells);
        free(job->groups[i].series);
    }
    free(job->groups);
    free(job->searched);
}

static struct search_trial read_trial(struct job *job, const struct order *order,
                                      const Wire__Trial *trial) {
    struct cell *cell = &job->cells[order->cell];
    struct search_trial read = {.cell = cell->search_index,
                                .config = order->probe->proposal.config,
                                .status = order_status(order, trial),
                                .compile_seconds = trial->compile_seconds,
                                .spilled = trial->spill_bytes > 0,
                                .program = trial->program};
    if (read.status == TRIAL_OK) {
        read.sample_count = trial->n_samples_us;
        read.time_us = stats_median(trial->samples_us, trial->n_samples_us);
        read.floor_us = job_floor_us(job, cell, trial->memory_gbps);
        order->probe->checked |= order->check;
    } else if (read.status != TRIAL_SKIPPED) {
        cell_note_failure(cell, trial_status_name(read.status), trial->message);
    }
    return read;
}

bool explore_may_overlap_finals(const struct job *job) {
    /* A late leader costs its cells a second final, which pays only where many cards would wait. */
    return job->usable_cards > 1 && !isfinite(job->campaign->deadline) &&
           strategy_of(job) != SEARCH_EXHAUSTIVE &&
           search_binaries_spent(job->search) + job->groups[0].binaries >
               search_budget(job->search);
}

static bool overdue(const struct core *core, const struct job *job, const struct probe *probe,
                    double limit) {
    if (probe->hopeless)
        return true;
    for (size_t i = 0; i < probe->holder_count; i++)
        if (probe->holders[i].compiled)
            return false;
    double timing = job->groups[probe->proposal.group].cell_count * job->trial_seconds;
    return probe->lease_count > 0 && core->now - probe->leased_at > limit + timing;
}

bool explore_drop_stragglers(const struct core *core, struct job *job) {
    if (job->probe_count == 0 || job->last_step == SEARCH_PROPOSED || core->campaign_count > 1 ||
        job->probe_count * STRAGGLERS_ONE_IN > search_binaries_spent(job->search))
        return false;
    /* The first tasks were sent before the search knew what limit to give them. */
    double limit = job->phase == JOB_FINAL ? LATE_COMPILE_FACTOR * job->compile_seconds
                                           : search_compile_limit_seconds(job->search);
    for (size_t i = 0; i < job->probe_count; i++)
        if (limit == 0 || !overdue(core, job, job->probes[i], limit))
            return false;
    for (size_t i = 0; i < job->probe_count; i++)
        probe_abandon(job, job->probes[i]);
    return true;
}

/* What a probe shows after the finals have begun may overturn some of them. */
static void overturn_finals(struct core *core, struct job *job, const struct search_trial *trials,
                            size_t count) {
    for (size_t i = 0; i < count; i++) {
        double best_us = search_best_us(job->search, trials[i].cell);
        if (trials[i].status == TRIAL_OK &&
            (best_us == 0 || trials[i].time_us * LATE_LEAD < best_us))
            final_outrun(core, job, &job->cells[job->searched[trials[i].cell]]);
    }
}

void explore_result(struct core *core, const struct lease *lease, const Wire__Result *result) {
    struct search_trial *trials = xcalloc(lease->order_count, sizeof *trials);
    for (size_t i = 0; i < lease->probe_count; i++) {
        struct probe *probe = lease->probes[i];
        size_t count = 0;
        for (size_t k = 0; k < lease->order_count; k++)
            if (lease->orders[k].probe == probe)
                trials[count++] = read_trial(lease->job, &lease->orders[k], result->trials[k]);
        if (lease->job->phase == JOB_FINAL)
            overturn_finals(core, lease->job, trials, count);
        probe_observe(lease->job, probe, trials, count);
        struct holder *holder = probe_holder(probe, lease->card->worker);
        if (holder)
            holder->compiled = true;
        if (lease->alone)
            probe->losses = (struct losses){0};
    }
    free(trials);
    if (wrong_record(core, lease, result, false))
        final_withdraw_wrong(core, lease->job);
}

static void drop_holder(struct probe *probe, const struct worker *worker) {
    struct holder *holder = probe_holder(probe, worker);
    if (!holder)
        return;
    size_t index = holder - probe->holders;
    ARRAY_REMOVE(probe->holders, probe->holder_count, index);
}

void explore_lease_ended(struct core *core, const struct lease *lease, enum lease_ending ending) {
    struct job *job = lease->job;
    for (size_t i = 0; ending != LEASE_DONE && i < lease->order_count; i++)
        probe_set_waiting(job, lease->orders[i].probe, job->cells[lease->orders[i].cell].series,
                          true);
    for (size_t i = 0; i < lease->probe_count; i++) {
        struct probe *probe = lease->probes[i];
        probe->lease_count--;
        if (ending != LEASE_DONE)
            drop_holder(probe, lease->card->worker);
        if (ending == LEASE_LOST)
            losses_add(&probe->losses, lease);
        if (losses_exhausted(&probe->losses) && !probe->hopeless) {
            act_log(core, true, "giving up %s of %s: its worker was lost each time it ran",
                    probe->config->text, job->kernel->name);
            probe_condemn(job, probe);
        }
        probe_retire(job, probe);
    }
}

void explore_forget_worker(struct job *job, const struct worker *worker) {
    for (size_t i = 0; i < job->probe_count; i++)
        drop_holder(job->probes[i], worker);
}
