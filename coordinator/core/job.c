#include "coordinator/core/job.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/kernel/released.h"
#include "coordinator/core/cards.h"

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

static void add_cell(struct job *job, const struct stored_cell *stored) {
    if (stored->problem)
        *ARRAY_APPEND(job->problems, job->problem_count) = (struct problem){
            .id = stored->problem_id,
            .values = arena_json(&job->memory, json_incref(stored->problem)),
            .text = arena_keep(&job->memory, json_canonical(stored->problem), free),
            .first_cell = job->cell_count};
    struct problem *problem = &job->problems[job->problem_count - 1];
    problem->cell_count++;
    *ARRAY_APPEND(problem->keys, problem->key_count) = stored->batch;
    struct cell *cell = &job->cells[job->cell_count++];
    *cell = (struct cell){stored->id, stored->batch, .problem = job->problem_count - 1};
    g_hash_table_insert(job->cell_by_id, &cell->id, cell);
}

static void prepare_for_old_workers(struct job *job) {
    job->released = job->built_in ? kernel_released(job->kernel->name) : NULL;
    if (job->released && text_equal(job->released->hash, job->kernel->hash))
        kernel_free(g_steal_pointer(&job->released));
    for (size_t i = 0; job->released && !job->released_refusal && i < job->problem_count; i++) {
        struct problem *problem = &job->problems[i];
        struct error why;
        json_t *values = kernel_released_problem(job->released, job->kernel, problem->values, &why);
        if (values)
            problem->released_text = arena_keep(&job->memory, json_canonical(values), free);
        else
            job->released_refusal = arena_text(&job->memory, why.message);
        json_decref(values);
    }
}

const struct kernel *job_kernel_at(const struct job *job, const struct worker *worker) {
    return job->released && !worker->current ? job->released : job->kernel;
}

const char *job_problem_text(const struct job *job, size_t cell, const struct worker *worker) {
    const struct problem *problem = &job->problems[job->cells[cell].problem];
    return job_kernel_at(job, worker) == job->kernel ? problem->text : problem->released_text;
}

struct job *job_new(const struct core *core, struct campaign *campaign,
                    const struct stored_job *stored, struct error *error) {
    struct kernel *kernel = kernel_from_files(stored->files, error);
    if (!kernel)
        return NULL;
    struct job *job = xcalloc(1, sizeof *job);
    *job = (struct job){.campaign = campaign,
                        .id = stored->id,
                        .phase_began = core->now,
                        .kernel = kernel,
                        .built_in = stored->built_in,
                        .cell_by_id = g_hash_table_new(g_int64_hash, g_int64_equal),
                        .candidates = g_hash_table_new(g_str_hash, g_str_equal),
                        .trial_seconds = TRIAL_SECONDS,
                        .final_seconds = FINAL_SECONDS,
                        .compile_seconds = COMPILE_SECONDS};
    job->space = arena_json(&job->memory, json_incref(stored->space));
    if (stored->environment) {
        job->environment = arena_json(&job->memory, json_incref(stored->environment));
        snprintf(job->fingerprint, sizeof job->fingerprint, "%s", stored->fingerprint);
        job->pinned = stored->pinned;
    }
    job->cells = arena_array(&job->memory, stored->cell_count, sizeof *job->cells);
    for (size_t i = 0; i < stored->cell_count; i++)
        add_cell(job, &stored->cells[i]);
    job->cells_in[CELL_OPEN] = job->cell_count;
    prepare_for_old_workers(job);
    return job;
}

void job_free(struct core *core, struct job *job) {
    FOR_EACH_CARD(core, card) {
        card_forget(card, job);
    }
    for (struct cell *cell = job->cells; cell < job->cells + job->cell_count; cell++) {
        free(cell->failure);
        free(cell->beaten);
    }
    for (size_t i = 0; i < job->problem_count; i++)
        free(job->problems[i].keys);
    free(job->problems);
    free(job->turns);
    g_hash_table_unref(job->cell_by_id);
    g_hash_table_unref(job->candidates);
    arena_clear(&job->memory);
    kernel_rules_free(job->rules);
    kernel_free(job->released);
    kernel_free(job->kernel);
    free(job);
}

struct job *job_find(const struct core *core, int64_t id) {
    for (size_t i = 0; i < core->campaign_count; i++)
        for (size_t k = 0; k < core->campaigns[i]->job_count; k++)
            if (core->campaigns[i]->jobs[k]->id == id)
                return core->campaigns[i]->jobs[k];
    return NULL;
}

bool job_has_work(const struct job *job) {
    return job->phase > JOB_LOADING && job->phase < JOB_DONE;
}

struct candidate *job_candidate(struct job *job, struct config *config) {
    if (!config || strlen(config->text) > MAX_CONFIG_BYTES)
        return NULL;
    struct candidate *candidate = g_hash_table_lookup(job->candidates, config->text);
    if (!candidate) {
        candidate = arena_keep(&job->memory, xcalloc(1, sizeof *candidate), free);
        candidate->config = config_keep(&job->memory, config);
        g_hash_table_insert(job->candidates, config->text, candidate);
    }
    return candidate;
}

struct config *job_config(const struct job *job, uint64_t index) {
    json_t *values = space_config_to_json(kernel_rules_space(job->rules), index);
    struct config *config = config_new(values);
    json_decref(values);
    return config;
}

struct cell *job_cell(const struct job *job, int64_t id) {
    return g_hash_table_lookup(job->cell_by_id, &id);
}

bool job_permits(const struct job *job, const struct cell *cell, int64_t batch,
                 const struct candidate *candidate) {
    return candidate && !kernel_rules_broken(job->rules, job->problems[cell->problem].values, batch,
                                             candidate->config->values);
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

bool cell_recheck_passed(const struct cell *cell) {
    return text_equal(cell->verdict, "same");
}

static json_t *parse_optional(const char *text) {
    struct error ignored; /* the transport has checked that it is an object */
    return text ? json_parse(text, strlen(text), &ignored) : NULL;
}

static struct candidate *planned_config(struct job *job, const struct cell *cell, const char *text,
                                        const json_t *otherwise) {
    json_t *values = parse_optional(text);
    struct config *config = config_new(values ? values : otherwise);
    struct candidate *candidate = job_candidate(job, config);
    config_unref(config);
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
    job->rules =
        kernel_rules_new(job_kernel_at(job, job->surveyor->worker), backend, overrides, error);
    json_decref(overrides);
    if (!job->rules)
        return false;
    for (size_t i = 0; i < job->cell_count; i++) {
        const Wire__CellPlan *plan = offer->plans[i];
        struct cell *cell = &job->cells[i];
        cell->specialisation = arena_text(&job->memory, plan->specialisation);
        cell->binaries = fmin(fmax(plan->binaries, 1), MAX_BINARIES_PER_CONFIG);
        cell->notes = arena_json(&job->memory, parse_optional(plan->notes_json));
        cell->fallback =
            planned_config(job, cell, plan->default_json, kernel_rules_default(job->rules));
        cell->shipped = planned_config(job, cell, plan->shipped_json, NULL);
    }
    return true;
}

double job_floor_us(const struct job *job, const struct cell *cell, double memory_gbps) {
    if (!(memory_gbps >= 1))
        return 0;
    return kernel_cost(job->kernel, "bytes", job->problems[cell->problem].values, cell->batch) /
           memory_gbps / 1e3;
}
