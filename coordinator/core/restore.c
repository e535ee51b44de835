#include "coordinator/core/restore.h"

#include "coordinator/core/hints.h"
#include "coordinator/core/job.h"
#include "coordinator/core/probe.h"
#include "coordinator/core/wrong.h"

#include <stdlib.h>

/* A released entry competes in its own cell. At a batch size that the job does not tune, it only
 * adds a key to the problem's file. */
static void restore_entry(struct job *job, const struct released_entry *entry) {
    struct cell *cell = job_cell(job, entry->cell_id);
    if (cell) {
        cell->current = job_candidate(job, entry->config);
        cell->current_us = entry->time_us;
        cell->current_high_us = entry->high_us;
        return;
    }
    for (struct problem *problem = job->problems; problem < job->problems + job->problem_count;
         problem++)
        if (problem->id == entry->problem_id)
            *ARRAY_APPEND(problem->keys, problem->key_count) = entry->batch;
}

/* Returns whether the outcome came from a final after this job's own search. */
static bool restore_outcome(struct job *job, const struct cell_outcome *outcome) {
    struct cell *cell = job_cell(job, outcome->cell_id);
    if (!cell)
        return false;
    cell->verdict = arena_text(&job->memory, outcome->verdict);
    cell->before_us = outcome->before_us;
    cell->after_us = outcome->after_us;
    if ((cell->winner = job_candidate(job, outcome->config))) {
        cell->winner->wins++;
        cell->winner_us = outcome->time_us;
        cell->default_us = outcome->default_us;
        cell->reused = outcome->reused;
        job->cut_short |= !outcome->reused && !outcome->complete;
        cell_enter(job, cell, CELL_DECIDED);
    } else if (outcome->failure) {
        cell->failure = xstrdup(outcome->failure);
        cell_enter(job, cell, CELL_FAILED);
    }
    return cell->state != CELL_OPEN && !cell->reused && !cell_recheck_passed(cell);
}

bool restore_job(struct job *job, const struct job_history *history) {
    job->environment_id = history->environment;
    for (size_t i = 0; i < history->status_count; i++) {
        const struct status_count *count = &history->counts[i];
        enum trial_status status;
        job->trials += count->trials;
        if (trial_status_parse(count->status, &status) && status != TRIAL_OK &&
            status != TRIAL_SKIPPED)
            job->failures[status] = count->of_configs;
    }
    for (size_t i = 0; i < history->entry_count; i++)
        restore_entry(job, &history->entries[i]);
    bool search_over = false;
    for (size_t i = 0; i < history->outcome_count; i++)
        search_over |= restore_outcome(job, &history->outcomes[i]);
    for (size_t i = 0; i < history->wrong_count; i++)
        wrong_apply(job, &history->wrongs[i]);
    if (job->cells_in[CELL_OPEN] > 0)
        hints_find_nearby(job, history->winners, history->winner_count);
    return search_over;
}

static void restore_config(struct job *job, uint64_t config, const struct past_trial *past,
                           size_t count) {
    struct search_trial *trials = xcalloc(count, sizeof *trials);
    const struct cell **cells = xcalloc(count, sizeof *cells);
    for (size_t i = 0; i < count; i++)
        cells[i] = job_cell(job, past[i].cell);
    for (size_t group = 0; group < job->group_count; group++) {
        struct probe *probe = NULL;
        size_t found = 0;
        for (size_t i = 0; i < count; i++) {
            if (!cells[i] || !cells[i]->searched || cells[i]->group != group)
                continue;
            if (!probe)
                probe = probe_add(job, &(struct search_proposal){config, group});
            probe_set_waiting(job, probe, cells[i]->series, false);
            trials[found++] = (struct search_trial){cells[i]->search_index, config,
                                                    past[i].status,         past[i].time_us,
                                                    past[i].sample_count,   past[i].compile_seconds,
                                                    past[i].spilled};
        }
        if (probe) {
            probe->restored = true;
            probe_observe(job, probe, trials, found);
            probe_retire(job, probe);
        }
    }
    free(cells);
    free(trials);
}

void restore_probes(struct job *job, const struct job_history *history) {
    for (size_t i = 0; i < history->config_count; i++) {
        const struct past_config *past = &history->configs[i];
        uint64_t index;
        if (space_config_from_json(kernel_rules_space(job->rules), past->config->values, &index))
            restore_config(job, index, past->trials, past->trial_count);
    }
}
