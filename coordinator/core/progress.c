#include "coordinator/core/progress.h"

#include "common/base/json.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/blocked.h"
#include "coordinator/core/cards.h"
#include "coordinator/core/race.h"
#include "coordinator/core/stock.h"
#include "coordinator/core/usage.h"

#include <math.h>
#include <stdlib.h>

enum {
    MIN_STEPS_FOR_A_RATE = 8,
    PUBLISH_SECONDS = 1,
    /* About how many of the best config's launches each lasts, where launches are long. */
    TRIAL_LAUNCHES = 4,
    FINAL_LAUNCHES = 80,
    /* About what a runner takes to import vLLM and build its layers, before its first final. */
    STOCK_START_SECONDS = 25,
};

/* Both are fitted to campaigns on an H100. A search leaves its worst configs behind and cuts ever
 * more losers short, so the trials to come cost less than those so far. */
static const double LATER_TRIALS_COST = 0.7;
static const double FINAL_OVERHEAD_IN_TRIALS = 58;

struct tally {
    size_t cells, done, reused, failed, binaries, budget, trials;
    size_t compared, untimed; /* cells; an untimed one counts as a speedup of 1 */
    double best_speedup, log_speedups, seconds_left;
    enum job_phase phase; /* the earliest of those that have begun */
    bool unbound, refused;
    char *blocked;
    size_t failures[TRIAL_SKIPPED];
};

/* The cards that the job can count on, once the campaign's other jobs are out of its way. */
static double cards_for(const struct core *core, const struct job *job) {
    double priorities = 0;
    for (size_t i = 0; i < core->campaign_count; i++)
        if (campaigns_compete(core->campaigns[i], job->campaign))
            priorities += core->campaigns[i]->priority;
    return fmax(job->usable_cards, 1) * job->campaign->priority / priorities;
}

/* The first trials also make inputs and warm the card up, which says nothing about the rest. */
static double usual_trial_seconds(const struct job *job) {
    return job->steady_seconds > 0 ? job->steady_seconds / job->steady_trials : job->trial_seconds;
}

/* Before any has run: a final costs some trials' worth of overhead, and many launches. */
static double expected_final_seconds(const struct job *job) {
    double launches_us = 0;
    for (size_t i = 0; job->search && i < job->searched_count; i++)
        launches_us += search_best_us(job->search, i);
    double launch = launches_us / 1e6 / fmax((double)job->searched_count, 1);
    double trial = usual_trial_seconds(job);
    return FINAL_OVERHEAD_IN_TRIALS * fmax(trial - TRIAL_LAUNCHES * launch, trial / 4) +
           FINAL_LAUNCHES * launch;
}

double progress_finals_seconds(const struct core *core, const struct job *job) {
    size_t left = job->cell_count - job->cells_in[CELL_DECIDED] - job->cells_in[CELL_FAILED];
    double each = job->steady_seconds > 0 || job->phase == JOB_EXPLORE ? expected_final_seconds(job)
                                                                       : job->final_seconds;
    if (job->phase != JOB_EXPLORE && job->finals_run >= MIN_STEPS_FOR_A_RATE)
        each = job->phase_seconds / job->finals_run;
    return left * each / cards_for(core, job);
}

/* The cards and the compilers work side by side, so the slower of them decides. */
static double explore_seconds(const struct core *core, const struct job *job) {
    double binaries =
        fmax((double)search_most_binaries(job->search) - search_binaries_spent(job->search), 0);
    double trials = search_trials_left(job->search);
    for (size_t i = 0; i < job->probe_count; i++) {
        const struct probe *probe = job->probes[i];
        const struct group *group = &job->groups[probe->proposal.group];
        binaries += group->binaries / 2.0;
        trials += probe->waiting_cells ? probe->waiting_cells : group->cell_count;
    }
    return LATER_TRIALS_COST * fmax(trials * usual_trial_seconds(job) / cards_for(core, job),
                                    binaries * job->compile_seconds / fmax(job->usable_slots, 1));
}

static void tally_cells(struct tally *tally, const struct job *job) {
    for (const struct cell *cell = job->cells; cell < job->cells + job->cell_count; cell++) {
        tally->reused += cell->reused;
        double best_us = cell->winner_us;
        if (!cell->winner && cell->searched && cell->state != CELL_FAILED)
            best_us = search_best_us(job->search, cell->search_index);
        if (best_us > 0 && cell->default_us > 0) {
            tally->best_speedup = fmax(tally->best_speedup, cell->default_us / best_us);
            tally->log_speedups += log(cell->default_us / best_us);
            tally->compared++;
        } else if (!cell->winner && cell->state != CELL_FAILED) {
            tally->untimed++;
        }
    }
}

static void tally_job(struct tally *tally, const struct core *core, const struct job *job) {
    tally->cells += job->cell_count;
    tally->done += job->cells_in[CELL_DECIDED];
    tally->failed += job->cells_in[CELL_FAILED];
    tally->trials += job->trials;
    for (size_t i = 0; i < TRIAL_SKIPPED; i++)
        tally->failures[i] += job->failures[i];
    if (job->search) {
        tally->binaries += search_binaries_spent(job->search);
        tally->budget += search_most_binaries(job->search);
    }
    tally_cells(tally, job);
    bool refused = false;
    char *blocked = blocked_reason(core, job, &refused);
    if (blocked && (!tally->blocked || refused > tally->refused)) {
        free(tally->blocked);
        tally->blocked = blocked;
        tally->refused = refused;
    } else {
        free(blocked);
    }
    if (job->phase <= JOB_LOADING)
        tally->unbound |= !race_waits(job);
    else if (job->phase < tally->phase)
        tally->phase = job->phase;
    tally->seconds_left += progress_finals_seconds(core, job);
    if (job->phase == JOB_EXPLORE)
        tally->seconds_left += explore_seconds(core, job);
}

static json_t *known_real(double value) {
    return value > 0 && isfinite(value) ? json_real(value) : json_null();
}

static json_t *counts(const struct tally *tally) {
    json_t *failures = json_object();
    for (enum trial_status status = 0; status < TRIAL_SKIPPED; status++)
        if (tally->failures[status] > 0)
            json_object_set_new(failures, trial_status_name(status),
                                json_integer(tally->failures[status]));
    double mean =
        tally->compared > 0 ? exp(tally->log_speedups / (tally->compared + tally->untimed)) : 0;
    return json_pack("{sI sI sI sI sI sI sI so so so}", "cells", (json_int_t)tally->cells,
                     "cells_done", (json_int_t)tally->done, "cells_reused",
                     (json_int_t)tally->reused, "cells_failed", (json_int_t)tally->failed,
                     "binaries", (json_int_t)tally->binaries, "budget", (json_int_t)tally->budget,
                     "trials", (json_int_t)tally->trials, "failures", failures, "best_speedup",
                     known_real(tally->best_speedup), "mean_speedup", known_real(mean));
}

static void add_part(void *name, void *seconds, void *parts) {
    json_object_set_new(parts, name, json_real(*(double *)seconds));
}

/* How long a driver will compile, nobody can say. */
static bool awaits_a_driver(const struct core *core, const struct campaign *campaign) {
    FOR_EACH_CARD(core, card) {
        for (size_t i = 0; card->building && i < card->lease_count; i++)
            if (card->leases[i]->job->campaign == campaign)
                return true;
    }
    return false;
}

static double stock_start_seconds(const struct core *core, const struct campaign *campaign) {
    bool times_stock = false;
    double since = core->now;
    for (size_t i = 0; i < campaign->job_count; i++) {
        const struct job *job = campaign->jobs[i];
        if (job->final_readings)
            return 0;
        if (job->phase <= JOB_LOADING || job->phase == JOB_DONE || !stock_settings(job->cells))
            continue;
        times_stock = true;
        since = job->phase == JOB_EXPLORE ? since : fmin(since, job->phase_began);
    }
    return times_stock ? fmax(STOCK_START_SECONDS - (core->now - since), 0) : 0;
}

static void add_times(json_t *progress, const struct core *core, const struct campaign *campaign,
                      const struct tally *tally, bool finished) {
    double elapsed = core->now - campaign->began;
    double work = tally->seconds_left + stock_start_seconds(core, campaign) + PUBLISH_SECONDS;
    double left = fmax(fmin(work, campaign->deadline - core->now), 0);
    bool building = !finished && awaits_a_driver(core, campaign);
    bool known = !tally->unbound && !tally->blocked && !building;
    json_object_set_new(progress, "driver_compiling", json_boolean(building));
    double fraction = json_get_real(campaign->progress, "fraction", 0);
    if (known && elapsed > 0)
        fraction = fmin(fmax(fraction, elapsed / (elapsed + left)), 0.99);
    json_object_set_new(progress, "elapsed", json_real(elapsed));
    json_object_set_new(progress, "fraction", json_real(finished ? 1 : fraction));
    json_object_set_new(progress, "seconds_left",
                        known || finished ? json_real(finished ? 0 : left) : json_null());
    json_t *parts = json_object();
    g_hash_table_foreach(campaign->seconds, add_part, parts);
    json_object_set_new(progress, "seconds", parts);
}

void progress_report(struct core *core, struct campaign *campaign, bool finished) {
    struct tally tally = {.phase = JOB_DONE};
    for (size_t i = 0; i < campaign->job_count; i++)
        tally_job(&tally, core, campaign->jobs[i]);
    /* Until its jobs are restored, a resumed campaign shows the counts that it had. */
    bool stale =
        tally.unbound && json_get_int(campaign->progress, "trials", 0) > (int64_t)tally.trials;
    json_t *progress = stale ? json_copy(campaign->progress) : counts(&tally);
    const char *phase = tally.phase == JOB_EXPLORE ? "explore" : "final";
    if (tally.phase == JOB_DONE && tally.unbound)
        phase = "waiting";
    json_object_set_new(progress, "phase", json_string(finished ? "finished" : phase));
    json_object_set_new(progress, "blocked", json_text(finished ? NULL : tally.blocked));
    json_object_set_new(progress, "refused", json_boolean(!finished && tally.refused));
    add_times(progress, core, campaign, &tally, finished);
    for (size_t i = 0; i < campaign->job_count; i++)
        if (campaign->jobs[i]->more_environments)
            json_object_set_new(progress, "more_environments", json_true());

    /* The chart's points thin out as the campaign grows old. */
    double spacing = fmax(0.5, (core->now - campaign->began) / 50);
    bool chart = tally.compared > 0 && (finished || core->now - campaign->charted_at >= spacing);
    if (chart)
        campaign->charted_at = core->now;
    act(core, (struct action){ACTION_PROGRESS, .progress = {campaign->id, campaign->resumes,
                                                            act_json(core, progress), chart}});
    json_decref(campaign->progress);
    campaign->progress = progress;
    campaign->reported_at = core->now;
    free(tally.blocked);
}
