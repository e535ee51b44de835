#include "coordinator/core/outcome.h"

#include "common/base/json.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/job.h"
#include "coordinator/core/results.h"

#include <math.h>

/* Reads one trial; a failure becomes the cell's latest. */
static bool read_time(const struct heat *heat, size_t index, struct interval *time) {
    const Wire__Trial *trial = heat->result->trials[index];
    enum trial_status status = order_status(&heat->lease->orders[index], trial);
    if (status == TRIAL_OK)
        *time = stats_interval(trial->samples_us, trial->n_samples_us);
    else
        cell_note_failure(heat->cell, trial_status_name(status), trial->message);
    return status == TRIAL_OK;
}

/* A runner may be unable to set up the ragged size at all, which says nothing of any config. */
static bool ragged_size_ran(const struct heat *heat) {
    for (size_t i = heat->count + 1; i < heat->lease->order_count; i++)
        if (order_status(&heat->lease->orders[i], heat->result->trials[i]) != TRIAL_UNSUPPORTED)
            return true;
    return false;
}

void heat_read(struct heat *heat, const struct lease *lease, const Wire__Result *result) {
    struct cell *cell = &lease->job->cells[lease->orders[0].cell];
    *heat = (struct heat){.lease = lease, .result = result, .cell = cell};
    while (lease->orders[heat->count].candidate)
        heat->count++;
    if (ragged_size_ran(heat))
        heat->ragged_batch = lease->orders[heat->count + 1].batch;
    for (size_t i = 0; i < heat->count; i++) {
        const struct candidate *candidate = lease->orders[i].candidate;
        struct contender *contender = &heat->contenders[i];
        contender->is_default = candidate == cell->fallback;
        contender->is_current = candidate == cell->current;
        contender->is_shipped = candidate == cell->shipped;
        contender->wins = candidate->wins;
        contender->valid =
            read_time(heat, i, &contender->time) &&
            (heat->ragged_batch == 0 || read_time(heat, heat->count + 1 + i, &contender->ragged));
    }
}

static void record(struct core *core, const struct job *job, const struct cell *cell,
                   json_t *decision) {
    act(core, ACTION_OUTCOME,
        json_pack("{sI sI sI so? so sO?}", "job", (json_int_t)job->id, "environment",
                  (json_int_t)job->environment_id, "cell", (json_int_t)cell->id, "decision",
                  decision, "failure", json_text(cell->state == CELL_FAILED ? cell->failure : NULL),
                  "recheck", cell->recheck));
}

static const char *origin(const struct contender *winner) {
    if (winner->is_default)
        return "default";
    if (winner->is_current)
        return "current";
    return winner->is_shipped ? "shipped" : "search";
}

static void add_rivals(json_t *decision, const struct heat *heat) {
    for (size_t i = 0; i < heat->count; i++) {
        const struct contender *rival = &heat->contenders[i];
        if (rival->is_default) {
            heat->cell->default_us = rival->time.median;
            json_object_set(decision, "default_config", heat->cell->fallback->text);
            json_object_set_new(decision, "default_us", known_real(rival->time.median));
            json_object_set_new(decision, "default_eager_us",
                                known_real(heat->result->trials[i]->eager_us));
        }
        if (rival->is_current)
            json_object_set_new(decision, "current_us", known_real(rival->time.median));
        if (rival->is_shipped)
            json_object_set_new(decision, "shipped_us", known_real(rival->time.median));
    }
    const Wire__Trial *vendor = heat->result->trials[heat->count];
    enum trial_status status = order_status(&heat->lease->orders[heat->count], vendor);
    if (status == TRIAL_OK)
        json_object_set_new(decision, "vendor_us",
                            known_real(stats_median(vendor->samples_us, vendor->n_samples_us)));
    else if (status == TRIAL_UNSUPPORTED && vendor->message)
        json_object_set_new(decision, "vendor_note", json_text(vendor->message));
    else
        json_object_set_new(decision, "vendor_note",
                            json_sprintf("%s%s%s", trial_status_name(status),
                                         vendor->message ? ": " : "",
                                         vendor->message ? vendor->message : ""));
}

void outcome_decide(struct core *core, const struct heat *heat, const struct contender *winner) {
    struct job *job = heat->lease->job;
    struct cell *cell = heat->cell;
    size_t index = winner - heat->contenders;
    const Wire__Trial *trial = heat->result->trials[index];
    cell->winner = heat->lease->orders[index].candidate;
    cell->winner->wins++;
    cell->winner_us = winner->time.median;
    cell->default_us = 0;
    json_t *decision = json_pack(
        "{sI sO ss sf sf sf sf so ss si sO* sb}", "task", (json_int_t)heat->lease->id, "config",
        cell->winner->text, "origin", origin(winner), "time_us", winner->time.median, "low_us",
        winner->time.low, "high_us", winner->time.high, "error", fmax(trial->error, 0), "eager_us",
        known_real(trial->eager_us), "specialisation", cell->specialisation, "binaries",
        (int)cell->binaries, "notes", cell->notes, "complete", !job->cut_short);
    if (heat->ragged_batch > 0)
        json_object_set_new(decision, "ragged_batch", json_integer(heat->ragged_batch));
    add_rivals(decision, heat);
    cell_enter(job, cell, CELL_DECIDED);
    record(core, job, cell, decision);
}

void outcome_fail(struct core *core, struct job *job, struct cell *cell) {
    if (!cell->failure)
        cell_note_failure(cell, "no config of the space meets the kernel's constraints", NULL);
    cell_enter(job, cell, CELL_FAILED);
    record(core, job, cell, NULL);
}

void outcome_reopen(struct core *core, struct job *job, struct cell *cell, enum cell_state state) {
    if (cell->winner)
        cell->winner->wins--;
    cell->winner = NULL;
    cell->winner_us = 0;
    cell->reused = false;
    cell_enter(job, cell, state);
    record(core, job, cell, NULL);
}
