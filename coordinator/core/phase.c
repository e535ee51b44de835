#include "coordinator/core/phase.h"

#include "coordinator/core/actions.h"
#include "coordinator/core/explore.h"
#include "coordinator/core/final.h"
#include "coordinator/core/job.h"
#include "coordinator/core/pace.h"
#include "coordinator/core/probe.h"
#include "coordinator/core/restore.h"
#include "coordinator/core/results.h"
#include "coordinator/core/stacks.h"
#include "coordinator/core/stock.h"
#include "coordinator/core/usage.h"

static void enter(struct core *core, struct job *job, enum job_phase phase) {
    if (phase == JOB_EXPLORE && job->kernel->race)
        phase = JOB_FINAL;
    job->phase = phase;
    job->phase_began = core->now;
    job->phase_seconds = 0;
    core->tick_again = true;
    if (phase == JOB_EXPLORE) {
        explore_begin(job);
    } else if (phase == JOB_FINAL) {
        job->last_step = SEARCH_FINISHED;
        final_begin(job);
    }
}

void phase_bind(struct core *core, const struct assignment *surveyor) {
    struct job *job = surveyor->job;
    struct campaign *campaign = job->campaign;
    job->environment = arena_json(&job->memory, json_incref(surveyor->environment));
    memcpy(job->fingerprint, surveyor->fingerprint, sizeof job->fingerprint);
    job->pinned = true;
    job->surveyor = NULL;
    pace_prepare(job);
    enter(core, job, JOB_LOADING);
    if (!campaign->device_model)
        campaign->device_model = xstrdup(surveyor->device_model);
    job->more_environments = campaign->request.checked && stacks_any_left(core, job);
    act(core, (struct action){ACTION_BIND,
                              .bind = {campaign->id, job->id, act_text(core, job->fingerprint),
                                       act_json(core, job->environment),
                                       act_text(core, stock_settings(&job->cells[0]))}});
}

void phase_resume(struct core *core, const struct job_history *history) {
    struct job *job = job_find(core, history->job);
    if (!job || job->phase != JOB_LOADING)
        return;
    bool search_over = restore_job(job, history);
    usage_admit(core, job->campaign);
    enter(core, job, JOB_RECHECK);
    /* Another campaign may have found one of its winners wrong meanwhile. */
    final_withdraw_wrong(core, job);
    if (job->campaign->request.recheck && !search_over)
        final_begin(job);
    if (job->cells_in[CELL_DUE] == 0 && job->cells_in[CELL_OPEN] > 0) {
        enter(core, job, JOB_EXPLORE);
        if (job->search)
            restore_probes(job, history);
        if (search_over) {
            probes_clear(job);
            job->last_step = SEARCH_FINISHED;
        }
    }
    phase_advance(core, job);
}

void phase_advance(struct core *core, struct job *job) {
    bool finals_left = job->cells_in[CELL_DUE] + job->cells_in[CELL_LEASED] > 0;
    if (!finals_left && explore_drop_stragglers(core, job))
        leases_revoke(core, job);
    if (job->phase == JOB_EXPLORE) {
        if (job->cut_short) {
            leases_revoke(core, job);
            probes_clear(job);
        }
        if (job->cut_short || job->starved ||
            (job->last_step == SEARCH_FINISHED && job->probe_count == 0))
            enter(core, job, JOB_FINAL);
    } else if (job_has_work(job) && !finals_left && job->cells_in[CELL_OPEN] > 0) {
        enter(core, job, JOB_EXPLORE);
    } else if (job_has_work(job) && !finals_left && job->probe_count == 0) {
        leases_revoke(core, job);
        enter(core, job, JOB_DONE);
    }
}
