#include "coordinator/core/probe.h"

#include "common/base/text.h"
#include "coordinator/core/job.h"

#include <stdlib.h>

bool probe_allows(const struct job *job, const struct probe *probe, size_t cell) {
    return kernel_rules_searchable(job->rules, job->problems[job->cells[cell].problem].values,
                                   job->cells[cell].batch, probe->proposal.config);
}

void probe_set_waiting(const struct job *job, struct probe *probe, size_t series, bool waiting) {
    if (probe->waiting[series] == waiting || (waiting && probe->hopeless))
        return;
    size_t cells = job->groups[probe->proposal.group].series[series].cell_count;
    probe->waiting[series] = waiting;
    probe->waiting_cells = waiting ? probe->waiting_cells + cells : probe->waiting_cells - cells;
}

struct probe *probe_add(struct job *job, const struct search_proposal *proposal) {
    const struct group *group = &job->groups[proposal->group];
    struct probe *probe = xcalloc(1, sizeof *probe);
    probe->proposal = *proposal;
    probe->config = job_config(job, proposal->config);
    probe->waiting = xcalloc(group->series_count, sizeof *probe->waiting);
    for (size_t i = 0; i < group->series_count; i++)
        for (size_t k = 0; k < group->series[i].cell_count && !probe->waiting[i]; k++)
            probe_set_waiting(job, probe, i, probe_allows(job, probe, group->series[i].cells[k]));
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
    for (size_t i = 0; i < job->groups[probe->proposal.group].series_count; i++)
        probe_set_waiting(job, probe, i, false);
}

static bool is_default(const struct cell *cell, const struct probe *probe) {
    return cell->fallback && text_equal(cell->fallback->config->text, probe->config->text);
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
    if (probe->wrong || (!may_run_elsewhere && !probe->checked))
        probe_abandon(job, probe);
}

void probe_condemn(struct job *job, struct probe *probe) {
    const struct group *group = &job->groups[probe->proposal.group];
    for (size_t i = 0; i < group->series_count; i++)
        for (size_t k = 0; probe->waiting[i] && k < group->series[i].cell_count; k++)
            search_observe(
                job->search,
                &(struct search_trial){.cell = job->cells[group->series[i].cells[k]].search_index,
                                       .config = probe->proposal.config,
                                       .status = TRIAL_CRASH});
    probe_abandon(job, probe);
    /* It could still reach a final by its times on other cells, or as an existing entry. */
    struct candidate *candidate = job_candidate(job, probe->config);
    if (candidate)
        candidate->wrong = true;
}

static void probe_free(struct probe *probe) {
    config_unref(probe->config);
    free(probe->waiting);
    free(probe->holders);
    free(probe);
}

bool probe_retire(struct job *job, struct probe *probe) {
    if (probe->waiting_cells > 0 || probe->lease_count > 0)
        return false;
    if (!probe->restored)
        search_settle(job->search, &probe->proposal);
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
