#include "coordinator/core/job.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/core/campaign.h"
#include "coordinator/core/explore.h"
#include "coordinator/core/final.h"
#include "coordinator/core/fleet.h"
#include "coordinator/core/lease.h"
#include "coordinator/core/pace.h"
#include "coordinator/core/probe.h"
#include "coordinator/core/schedule.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_BINARIES_PER_CONFIG = 16,
    MAX_CONFIG_BYTES = 2000, /* a config is the key of an index */
};

/* First guesses, which the first results replace. */
static const double TRIAL_SECONDS = 0.002;
static const double FINAL_SECONDS = 0.08;
static const double COMPILE_SECONDS = 1;

static void add_problem(struct job *job, const json_t *stored) {
    struct problem *problem = ARRAY_APPEND(job->problems, job->problem_count);
    problem->id = json_get_int(stored, "id", 0);
    problem->values = json_incref(json_object_get(stored, "problem"));
    problem->text = json_canonical(problem->values);
    problem->first_cell = job->cell_count;
    size_t index;
    const json_t *entry;
    json_array_foreach (json_object_get(stored, "cells"), index, entry) {
        struct cell *cell = ARRAY_APPEND(job->cells, job->cell_count);
        cell->id = json_get_int(entry, "id", 0);
        cell->batch = json_get_int(entry, "batch", 0);
        cell->problem = job->problem_count - 1;
        problem->cell_count++;
        *ARRAY_APPEND(problem->keys, problem->key_count) = cell->batch;
    }
}

struct job *job_new(const struct core *core, struct campaign *campaign, const json_t *stored,
                    struct error *error) {
    struct kernel *kernel = kernel_from_files(json_object_get(stored, "files"), error);
    if (!kernel)
        return NULL;
    struct job *job = xcalloc(1, sizeof *job);
    job->campaign = campaign;
    job->id = json_get_int(stored, "job", 0);
    job->phase_began = core->now;
    job->kernel = kernel;
    job->built_in = json_get_bool(stored, "built_in");
    job->space = json_incref(json_object_get(stored, "space"));
    if (json_is_object(json_object_get(stored, "environment"))) {
        job->environment = json_incref(json_object_get(stored, "environment"));
        snprintf(job->fingerprint, sizeof job->fingerprint, "%s",
                 json_get_string(stored, "fingerprint", ""));
        job->pinned = json_get_bool(stored, "pinned");
    }
    job->candidate_index = json_object();
    job->failures = json_object();
    job->trial_seconds = TRIAL_SECONDS;
    job->final_seconds = FINAL_SECONDS;
    job->compile_seconds = COMPILE_SECONDS;
    size_t index;
    const json_t *problem;
    json_array_foreach (json_object_get(stored, "problems"), index, problem) {
        add_problem(job, problem);
    }
    job->cells_in[CELL_OPEN] = job->cell_count;
    return job;
}

void job_free(struct core *core, struct job *job) {
    leases_revoke(core, job);
    FOR_EACH_CARD(core, card) {
        card_forget(card, job);
    }
    explore_free(job);
    for (struct cell *cell = job->cells; cell < job->cells + job->cell_count; cell++) {
        free(cell->specialisation);
        free(cell->failure);
        free(cell->beaten);
        json_decref(cell->notes);
        json_decref(cell->recheck);
    }
    for (size_t i = 0; i < job->problem_count; i++) {
        json_decref(job->problems[i].values);
        free(job->problems[i].text);
        free(job->problems[i].keys);
    }
    for (size_t i = 0; i < job->candidate_count; i++) {
        json_decref(job->candidates[i]->values);
        json_decref(job->candidates[i]->text);
        free(job->candidates[i]);
    }
    free(job->candidates);
    free(job->cells);
    free(job->problems);
    free(job->turns);
    json_decref(job->candidate_index);
    json_decref(job->winners);
    json_decref(job->failures);
    json_decref(job->environment);
    json_decref(job->space);
    kernel_rules_free(job->rules);
    kernel_free(job->kernel);
    free(job);
}

struct candidate *job_candidate(struct job *job, const json_t *values) {
    if (!json_is_object(values))
        return NULL;
    char *text = json_canonical(values);
    const json_t *place = json_object_get(job->candidate_index, text);
    struct candidate *candidate = place ? job->candidates[json_integer_value(place)] : NULL;
    if (!candidate && strlen(text) <= MAX_CONFIG_BYTES) {
        candidate = xcalloc(1, sizeof *candidate);
        candidate->values = json_deep_copy(values);
        candidate->text = json_string(text);
        json_object_set_new(job->candidate_index, text, json_integer(job->candidate_count));
        *ARRAY_APPEND(job->candidates, job->candidate_count) = candidate;
    }
    free(text);
    return candidate;
}

bool job_permits(const struct job *job, const struct cell *cell, int64_t batch,
                 const struct candidate *candidate) {
    return candidate && !kernel_rules_broken(job->rules, job->problems[cell->problem].values, batch,
                                             candidate->values);
}

void cell_enter(struct job *job, struct cell *cell, enum cell_state state) {
    job->cells_in[cell->state]--;
    job->cells_in[state]++;
    cell->state = state;
}

void cell_note_failure(struct cell *cell, const char *status, const char *message) {
    free(cell->failure);
    cell->failure = message ? xasprintf("%s (%.400s)", status, message) : xstrdup(status);
}

static json_t *parse_optional(const char *text) {
    struct error ignored; /* the transport has checked that it is an object */
    return text ? json_parse(text, strlen(text), &ignored) : NULL;
}

static struct candidate *planned_config(struct job *job, const struct cell *cell, const char *text,
                                        const json_t *otherwise) {
    json_t *values = parse_optional(text);
    struct candidate *candidate = job_candidate(job, values ? values : otherwise);
    json_decref(values);
    return job_permits(job, cell, cell->batch, candidate) ? candidate : NULL;
}

bool job_take_plans(struct job *job, const char *backend, const Wire__Offer *offer,
                    struct error *error) {
    if (offer->n_plans != job->cell_count)
        return error_set(error, ERROR_INPUT, "its offer has %zu plans for %zu cells",
                         offer->n_plans, job->cell_count);
    json_t *overrides = offer->space_json ? parse_optional(offer->space_json) : json_object();
    json_object_update(overrides, job->space);
    job->rules = kernel_rules_new(job->kernel, backend, overrides, error);
    json_decref(overrides);
    if (!job->rules)
        return false;
    for (size_t i = 0; i < job->cell_count; i++) {
        const Wire__CellPlan *plan = offer->plans[i];
        struct cell *cell = &job->cells[i];
        cell->specialisation = xstrdup(plan->specialisation);
        cell->binaries = fmin(fmax(plan->binaries, 1), MAX_BINARIES_PER_CONFIG);
        cell->notes = parse_optional(plan->notes_json);
        cell->fallback =
            planned_config(job, cell, plan->default_json, kernel_rules_default(job->rules));
        cell->shipped = planned_config(job, cell, plan->shipped_json, NULL);
    }
    pace_prepare(job);
    return true;
}

json_t *job_cell_places(const struct job *job) {
    json_t *places = json_object();
    for (size_t i = 0; i < job->cell_count; i++)
        json_object_setn_new_nocheck(places, (const char *)&job->cells[i].id, sizeof(int64_t),
                                     json_integer(i));
    return places;
}

struct cell *job_cell(const struct job *job, const json_t *places, int64_t id) {
    const json_t *place = json_object_getn(places, (const char *)&id, sizeof id);
    return place ? &job->cells[json_integer_value(place)] : NULL;
}

/* An entry of the current release: a rival in its own cell, and else only a key of the file. */
static void restore_entry(struct job *job, const json_t *places, const json_t *entry) {
    struct cell *cell = job_cell(job, places, json_get_int(entry, "cell", 0));
    if (cell) {
        cell->current = job_candidate(job, json_object_get(entry, "config"));
        cell->current_us = json_get_real(entry, "time_us", 0);
        cell->current_high_us = json_get_real(entry, "high_us", 0);
        return;
    }
    int64_t id = json_get_int(entry, "problem", 0);
    for (struct problem *problem = job->problems; problem < job->problems + job->problem_count;
         problem++)
        if (problem->id == id)
            *ARRAY_APPEND(problem->keys, problem->key_count) = json_get_int(entry, "batch", 0);
}

/* Returns whether the outcome came from a final after this job's own search. */
static bool restore_outcome(struct job *job, struct cell *cell, const json_t *outcome) {
    if (json_is_object(json_object_get(outcome, "recheck")))
        cell->recheck = json_incref(json_object_get(outcome, "recheck"));
    const json_t *decision = json_object_get(outcome, "decision");
    const char *failure = json_get_string(outcome, "failure", NULL);
    if ((cell->winner = job_candidate(job, json_object_get(decision, "config")))) {
        cell->winner->wins++;
        cell->winner_us = json_get_real(decision, "time_us", 0);
        cell->default_us = json_get_real(decision, "default_us", 0);
        cell->reused = json_get_bool(decision, "reused");
        job->cut_short |= !cell->reused && !json_get_bool(decision, "complete");
        cell_enter(job, cell, CELL_DECIDED);
    } else if (failure) {
        cell->failure = xstrdup(failure);
        cell_enter(job, cell, CELL_FAILED);
    }
    return cell->state != CELL_OPEN && !cell->reused && !final_recheck_passed(cell);
}

void job_restore(struct core *core, const struct event *history) {
    const json_t *data = history->data;
    struct job *job = campaigns_find_job(core, json_get_int(data, "job", 0));
    if (!job || job->phase != JOB_LOADING)
        return;
    job->environment_id = json_get_int(data, "environment", 0);
    job->trials = json_get_int(data, "trials", 0);
    json_object_update(job->failures, json_object_get(data, "failures"));
    job->winners = json_incref(json_object_get(data, "winners"));
    json_t *places = job_cell_places(job);
    bool search_over = false;
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(data, "entries"), index, item) {
        restore_entry(job, places, item);
    }
    json_array_foreach (json_object_get(data, "outcomes"), index, item) {
        struct cell *cell = job_cell(job, places, json_get_int(item, "cell", 0));
        search_over |= cell && restore_outcome(job, cell, item);
    }
    json_decref(places);
    json_array_foreach (json_object_get(data, "wrong"), index, item) {
        struct candidate *candidate = job_candidate(job, item);
        if (candidate)
            candidate->wrong = true;
    }

    schedule_admit(core, job->campaign);
    job_enter(core, job, JOB_RECHECK);
    if (job->campaign->recheck && !search_over)
        final_begin(job);
    if (job->cells_in[CELL_DUE] == 0 && job->cells_in[CELL_OPEN] > 0) {
        job_enter(core, job, JOB_EXPLORE);
        explore_begin(job);
        probes_restore(job, json_object_get(data, "configs"), history->trials,
                       history->trial_count);
        if (search_over) {
            probes_clear(job);
            job->last_step = SEARCH_FINISHED;
        }
    }
    job_advance(core, job);
}

void job_enter(struct core *core, struct job *job, enum job_phase phase) {
    job->phase = phase;
    job->phase_began = core->now;
    job->phase_seconds = 0;
    core->tick_again = true;
}

bool job_has_work(const struct job *job) {
    return job->phase > JOB_LOADING && job->phase < JOB_DONE;
}

void job_advance(struct core *core, struct job *job) {
    bool finals_left = job->cells_in[CELL_DUE] + job->cells_in[CELL_LEASED] > 0;
    if (!finals_left)
        explore_drop_stragglers(core, job);
    if (job->phase == JOB_EXPLORE) {
        if (job->cut_short) {
            leases_revoke(core, job);
            probes_clear(job);
        } else if (!job->starved && (job->last_step != SEARCH_FINISHED || job->probe_count > 0)) {
            return;
        }
        job->last_step = SEARCH_FINISHED;
        job_enter(core, job, JOB_FINAL);
        final_begin(job);
    } else if (job_has_work(job) && !finals_left && job->cells_in[CELL_OPEN] > 0) {
        job_enter(core, job, JOB_EXPLORE);
        explore_begin(job);
    } else if (job_has_work(job) && !finals_left && job->probe_count == 0) {
        leases_revoke(core, job);
        job_enter(core, job, JOB_DONE);
    }
}
