#include "coordinator/core/probe.h"

#include "common/base/json.h"
#include "coordinator/core/job.h"

#include <stdlib.h>

bool probe_allows(const struct job *job, const struct probe *probe, size_t cell) {
    return kernel_rules_searchable(job->rules, job->problems[job->cells[cell].problem].values,
                                   job->cells[cell].batch, probe->proposal.config);
}

void probe_set_waiting(const struct job *job, struct probe *probe, size_t strip, bool waiting) {
    if (probe->waiting[strip] == waiting || (waiting && probe->hopeless))
        return;
    size_t cells = job->groups[probe->proposal.group].strips[strip].cell_count;
    probe->waiting[strip] = waiting;
    probe->waiting_cells = waiting ? probe->waiting_cells + cells : probe->waiting_cells - cells;
}

struct probe *probe_add(struct job *job, const struct search_proposal *proposal) {
    const struct group *group = &job->groups[proposal->group];
    struct probe *probe = xcalloc(1, sizeof *probe);
    probe->proposal = *proposal;
    json_t *values = space_config_to_json(kernel_rules_space(job->rules), proposal->config);
    char *text = json_canonical(values);
    probe->text = json_string(text);
    free(text);
    json_decref(values);
    probe->waiting = xcalloc(group->strip_count, sizeof *probe->waiting);
    for (size_t i = 0; i < group->strip_count; i++)
        for (size_t k = 0; k < group->strips[i].cell_count && !probe->waiting[i]; k++)
            probe_set_waiting(job, probe, i, probe_allows(job, probe, group->strips[i].cells[k]));
    *ARRAY_APPEND(job->probes, job->probe_count) = probe;
    return probe;
}

struct holder *probe_holder(const struct probe *probe, const struct worker *worker) {
    for (size_t i = 0; i < probe->holder_count; i++)
        if (probe->holders[i].worker == worker)
            return &probe->holders[i];
    return NULL;
}

void probe_abandon(const struct job *job, struct probe *probe) {
    probe->hopeless = true;
    for (size_t i = 0; i < job->groups[probe->proposal.group].strip_count; i++)
        probe_set_waiting(job, probe, i, false);
}

/* It may have timed well elsewhere, or be a cell's current or shipped entry. */
static void bar_from_finals(struct job *job, const struct probe *probe) {
    json_t *values = space_config_to_json(kernel_rules_space(job->rules), probe->proposal.config);
    struct candidate *candidate = job_candidate(job, values);
    if (candidate)
        candidate->wrong = true;
    json_decref(values);
}

static bool is_default(const struct cell *cell, const struct probe *probe) {
    return cell->fallback && json_equal(cell->fallback->text, probe->text);
}

void probe_observe(struct job *job, struct probe *probe, const struct search_trial *trials,
                   size_t count) {
    bool may_run_elsewhere = false;
    for (size_t i = 0; i < count; i++) {
        enum trial_status status = trials[i].status;
        probe->wrong |= status == TRIAL_WRONG;
        may_run_elsewhere |=
            status == TRIAL_OK || status == TRIAL_UNSUPPORTED || status == TRIAL_OUT_OF_MEMORY;
    }
    for (size_t i = 0; i < count; i++) {
        if (probe->wrong && trials[i].status == TRIAL_OK)
            continue;
        search_observe(job->search, &trials[i]);
        struct cell *cell = &job->cells[job->searched[trials[i].cell]];
        if (trials[i].status == TRIAL_OK && is_default(cell, probe))
            cell->default_us = trials[i].time_us;
    }
    if (probe->wrong)
        bar_from_finals(job, probe);
    if (probe->wrong || (!may_run_elsewhere && !probe->checked))
        probe_abandon(job, probe);
}

void probe_condemn(struct job *job, struct probe *probe) {
    const struct group *group = &job->groups[probe->proposal.group];
    for (size_t i = 0; i < group->strip_count; i++)
        for (size_t k = 0; probe->waiting[i] && k < group->strips[i].cell_count; k++)
            search_observe(
                job->search,
                &(struct search_trial){.cell = job->cells[group->strips[i].cells[k]].search_index,
                                       .config = probe->proposal.config,
                                       .status = TRIAL_CRASH});
    probe_abandon(job, probe);
    bar_from_finals(job, probe);
}

static void probe_free(struct probe *probe) {
    json_decref(probe->text);
    free(probe->waiting);
    free(probe->holders);
    free(probe);
}

bool probe_retire(struct job *job, struct probe *probe) {
    if (probe->waiting_cells > 0 || probe->lease_count > 0)
        return false;
    if (!probe->restored) {
        search_settle(job->search, &probe->proposal);
        job->settled_binaries += job->groups[probe->proposal.group].binaries;
    }
    if (job->last_step == SEARCH_WAITING)
        job->last_step = SEARCH_PROPOSED;
    size_t index = 0;
    while (job->probes[index] != probe)
        index++;
    ARRAY_REMOVE(job->probes, job->probe_count, index);
    probe_free(probe);
    return true;
}

void probes_clear(struct job *job) {
    for (size_t i = 0; i < job->probe_count; i++)
        probe_free(job->probes[i]);
    free(job->probes);
    job->probes = NULL;
    job->probe_count = 0;
}

static void restore_config(struct job *job, const json_t *places, uint64_t config,
                           const struct past_trial *past, size_t count) {
    struct search_trial *trials = xcalloc(count, sizeof *trials);
    const struct cell **cells = xcalloc(count, sizeof *cells);
    for (size_t i = 0; i < count; i++)
        cells[i] = job_cell(job, places, past[i].cell);
    for (size_t group = 0; group < job->group_count; group++) {
        struct probe *probe = NULL;
        size_t found = 0;
        for (size_t i = 0; i < count; i++) {
            if (!cells[i] || !cells[i]->searched || cells[i]->group != group)
                continue;
            if (!probe)
                probe = probe_add(job, &(struct search_proposal){config, group});
            probe_set_waiting(job, probe, cells[i]->strip, false);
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

void probes_restore(struct job *job, const json_t *configs, const struct past_trial *trials,
                    size_t count) {
    json_t *places = job_cell_places(job);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && trials[end].config == trials[first].config)
            end++;
        uint64_t config;
        if (space_config_from_json(kernel_rules_space(job->rules),
                                   json_get_by_id(configs, trials[first].config), &config))
            restore_config(job, places, config, trials + first, end - first);
    }
    json_decref(places);
}
