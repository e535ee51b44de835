#include "coordinator/core/race.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/core/job.h"

static bool supplies(const struct job *other, const struct job *race) {
    return !other->kernel->race && other->built_in &&
           text_equal(other->kernel->operation, race->kernel->operation);
}

bool race_waits(const struct job *job) {
    for (size_t i = 0; job->kernel->race && i < job->campaign->job_count; i++)
        if (supplies(job->campaign->jobs[i], job) && job->campaign->jobs[i]->phase != JOB_DONE)
            return true;
    return false;
}

/* That of the smallest batch size which holds the cell's. */
static const struct candidate *winner_for(const struct job *other, const struct problem *wanted,
                                          int64_t batch) {
    for (const struct problem *problem = other->problems;
         problem < other->problems + other->problem_count; problem++) {
        const struct cell *cells = other->cells + problem->first_cell;
        for (size_t i = 0; text_equal(problem->text, wanted->text) && i < problem->cell_count; i++)
            if (cells[i].batch >= batch)
                return cells[i].winner;
    }
    return NULL;
}

/* Takes over `values`. */
static struct candidate *candidate_of(struct job *job, json_t *values) {
    struct config *config = config_new(values);
    struct candidate *candidate = job_candidate(job, config);
    config_unref(config);
    json_decref(values);
    return candidate;
}

size_t race_candidate_count(const struct cell *cell) {
    return json_array_size(json_object_get(cell->notes, "candidates"));
}

struct candidate *race_candidate(struct job *job, const struct cell *cell, size_t index) {
    json_t *listed = json_array_get(json_object_get(cell->notes, "candidates"), index);
    const char *name = json_get_string(listed, "implementation", NULL);
    bool tuned = json_get_bool(listed, "tuned");
    const struct candidate *winner = NULL;
    for (size_t i = 0; tuned && i < job->campaign->job_count; i++) {
        const struct job *other = job->campaign->jobs[i];
        if (supplies(other, job) && text_equal(other->kernel->name, name))
            winner = winner_for(other, &job->problems[cell->problem], cell->batch);
    }
    if (!name || (tuned && !winner))
        return NULL;
    json_t *values = json_copy(winner ? winner->config->values : listed);
    json_object_set_new(values, "implementation", json_string(name));
    struct candidate *candidate = candidate_of(job, values);
    if (!candidate)
        return NULL;
    const struct candidate *in_graphs = race_entry(job, candidate, true);
    return in_graphs && (in_graphs == cell->current || in_graphs->wrong) ? NULL : candidate;
}

struct candidate *race_entry(struct job *job, const struct candidate *candidate, bool graphs_only) {
    json_t *values = json_copy(candidate->config->values);
    if (graphs_only)
        json_object_set_new(values, "graphs_only", json_integer(1));
    else
        json_object_del(values, "graphs_only");
    return candidate_of(job, values);
}
