#include "coordinator/core/outcome.h"

#include "coordinator/core/actions.h"
#include "coordinator/core/job.h"
#include "coordinator/core/lease.h"
#include "coordinator/core/race.h"
#include "coordinator/core/stock.h"

#include <math.h>

/* Reads one trial; a failure becomes the cell's latest. */
static bool read_time(const struct final_run *run, size_t index, struct interval *time) {
    const Wire__Trial *trial = run->result->trials[index];
    enum trial_status status = order_status(&run->lease->orders[index], trial);
    if (status == TRIAL_OK)
        *time = stats_interval(trial->samples_us, trial->n_samples_us);
    else
        cell_note_failure(run->cell, trial_status_name(status), trial->message);
    return status == TRIAL_OK;
}

/* A runner may be unable to set up the ragged size at all, which says nothing of any config. */
static bool ragged_size_ran(const struct final_run *run) {
    for (size_t i = run->first_ragged; i < run->lease->order_count; i++)
        if (order_status(&run->lease->orders[i], run->result->trials[i]) != TRIAL_UNSUPPORTED)
            return true;
    return false;
}

void final_run_read(struct final_run *run, const struct lease *lease, const Wire__Result *result) {
    struct cell *cell = &lease->job->cells[lease->orders[0].cell];
    *run = (struct final_run){.lease = lease, .result = result, .cell = cell};
    while (lease->orders[run->count].candidate)
        run->count++;
    run->first_ragged = run->count;
    while (run->first_ragged < lease->order_count && !lease->orders[run->first_ragged].candidate)
        run->first_ragged++;
    if (ragged_size_ran(run))
        run->ragged_batch = lease->orders[run->first_ragged].batch;
    for (size_t i = 0; i < run->count; i++) {
        const struct candidate *candidate = lease->orders[i].candidate;
        struct contender *contender = &run->contenders[i];
        contender->is_default = candidate == cell->fallback;
        contender->is_current = candidate == cell->current;
        contender->is_shipped = candidate == cell->shipped;
        contender->wins = candidate->wins;
        contender->error = result->trials[i]->error;
        if (run->ragged_batch)
            contender->error = fmax(contender->error, result->trials[run->first_ragged + i]->error);
        contender->valid =
            read_time(run, i, &contender->time) &&
            (run->ragged_batch == 0 || read_time(run, run->first_ragged + i, &contender->ragged));
    }
}

/* `outcome` holds the decision, if the cell has one. */
static void record(struct core *core, const struct job *job, const struct cell *cell,
                   struct cell_outcome outcome) {
    outcome.job_id = job->id;
    outcome.environment_id = job->environment_id;
    outcome.cell_id = cell->id;
    outcome.failure = act_message(core, cell->state == CELL_FAILED ? cell->failure : NULL);
    outcome.verdict = act_text(core, cell->verdict);
    outcome.before_us = cell->before_us;
    outcome.after_us = cell->after_us;
    act(core, (struct action){ACTION_OUTCOME, .outcome = outcome});
}

static const char *origin(const struct contender *winner) {
    if (winner->is_default)
        return "default";
    if (winner->is_current)
        return "current";
    return winner->is_shipped ? "shipped" : "search";
}

static void add_rivals(struct core *core, const struct final_run *run,
                       struct cell_outcome *outcome) {
    for (size_t i = 0; i < run->count; i++) {
        const struct contender *rival = &run->contenders[i];
        if (rival->is_default) {
            outcome->default_config = act_config(core, run->cell->fallback->config);
            outcome->default_us = rival->time.median;
            outcome->default_eager_us = fmax(run->result->trials[i]->eager_us, 0);
        }
        if (rival->is_current)
            outcome->current_us = rival->time.median;
        if (rival->is_shipped)
            outcome->shipped_us = rival->time.median;
    }
    outcome->vendor_us = order_time(core, &run->lease->orders[run->count],
                                    run->result->trials[run->count], &outcome->vendor_note);
    stock_compare(core, run->lease, run->result, outcome);
}

/* Whether it is slower than stock at either size, once Python has to launch both. */
static bool needs_graphs(const struct final_run *run, size_t index) {
    Wire__Trial *const *key = run->result->trials, *const *second = key + run->first_ragged;
    for (size_t i = 0; i < run->count; i++)
        if (run->contenders[i].is_default)
            return key[index]->eager_us > key[i]->eager_us ||
                   (run->ragged_batch && second[index]->eager_us > second[i]->eager_us);
    return false;
}

void outcome_decide(struct core *core, const struct final_run *run,
                    const struct contender *winner) {
    struct job *job = run->lease->job;
    struct cell *cell = run->cell;
    size_t index = winner - run->contenders;
    const Wire__Trial *trial = run->result->trials[index];
    cell->winner = run->lease->orders[index].candidate;
    struct candidate *entry =
        job->kernel->race ? race_entry(job, cell->winner, needs_graphs(run, index)) : NULL;
    cell->winner = entry ? entry : cell->winner;
    cell->winner->wins++;
    cell->winner_us = winner->time.median;
    struct cell_outcome outcome = {.config = act_config(core, cell->winner->config),
                                   .task_id = (int64_t)run->lease->id,
                                   .ragged_batch = run->ragged_batch,
                                   .binaries = cell->binaries,
                                   .checks = trial->checks,
                                   .reference = act_message(core, trial->reference),
                                   .origin = origin(winner),
                                   .specialisation = act_text(core, cell->specialisation),
                                   .time_us = winner->time.median,
                                   .low_us = winner->time.low,
                                   .high_us = winner->time.high,
                                   .error = fmax(trial->error, 0),
                                   .eager_us = fmax(trial->eager_us, 0),
                                   .notes = act_json(core, cell->notes),
                                   .complete = !job->cut_short};
    add_rivals(core, run, &outcome);
    cell->default_us = outcome.default_us;
    cell_enter(job, cell, CELL_DECIDED);
    record(core, job, cell, outcome);
}

void outcome_fail(struct core *core, struct job *job, struct cell *cell) {
    if (!cell->failure)
        cell_note_failure(cell, "no config of the space meets the kernel's constraints", NULL);
    cell_enter(job, cell, CELL_FAILED);
    record(core, job, cell, (struct cell_outcome){0});
}

void outcome_reopen(struct core *core, struct job *job, struct cell *cell, enum cell_state state) {
    if (cell->winner)
        cell->winner->wins--;
    cell->winner = NULL;
    cell->winner_us = 0;
    cell->reused = false;
    cell_enter(job, cell, state);
    record(core, job, cell, (struct cell_outcome){0});
}
