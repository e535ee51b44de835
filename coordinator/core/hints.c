#include "coordinator/core/hints.h"

#include "common/base/json.h"

#include <math.h>
#include <stdlib.h>

enum {
    NEIGHBOURS = 2
};

/* Another dtype or routing counts as much as a dimension that is four times as large. */
static const double OTHER_KIND_DISTANCE = 2;

/* Files leave out parameters at will, so a missing one takes the default's value or the first. */
static void hint(struct job *job, const struct cell *cell, json_t *values) {
    if (!values)
        return;
    const struct space *space = kernel_rules_space(job->rules);
    json_t *whole = space_config_to_json(space, 0);
    if (cell->fallback)
        json_object_update_existing(whole, cell->fallback->values);
    json_object_update_existing(whole, values);
    uint64_t config;
    if (space_config_from_json(space, whole, &config) &&
        kernel_rules_searchable(job->rules, job->problems[cell->problem].values, cell->batch,
                                config))
        search_hint(job->search, cell->search_index, config);
    json_decref(whole);
}

static double problem_distance(json_t *ours, const json_t *theirs) {
    double distance = 0;
    const char *key;
    json_t *value;
    json_object_foreach (ours, key, value) {
        const json_t *other = json_object_get(theirs, key);
        if (json_number_value(value) > 0 && json_number_value(other) > 0)
            distance += fabs(log2(json_number_value(value) / json_number_value(other)));
        else if (!json_equal(value, other))
            distance += OTHER_KIND_DISTANCE;
    }
    return distance;
}

static void find_neighbours(const json_t *winners, json_t *problem,
                            const json_t *nearest[NEIGHBOURS]) {
    double distances[NEIGHBOURS] = {0};
    size_t index;
    const json_t *other;
    json_array_foreach (winners, index, other) {
        double distance = problem_distance(problem, json_object_get(other, "problem"));
        size_t place = NEIGHBOURS;
        for (; place > 0 && (!nearest[place - 1] || distance < distances[place - 1]); place--) {
            if (place < NEIGHBOURS) {
                nearest[place] = nearest[place - 1];
                distances[place] = distances[place - 1];
            }
        }
        if (place < NEIGHBOURS) {
            nearest[place] = other;
            distances[place] = distance;
        }
    }
}

static json_t *config_near_batch(const json_t *neighbour, int64_t batch) {
    json_t *config = NULL;
    double least = INFINITY;
    size_t index;
    const json_t *entry;
    json_array_foreach (json_object_get(neighbour, "cells"), index, entry) {
        double distance = fabs(log2(json_get_real(entry, "batch", 1) / batch));
        if (distance < least) {
            least = distance;
            config = json_object_get(entry, "config");
        }
    }
    return config;
}

static void hint_history(struct job *job) {
    const json_t *(*nearest)[NEIGHBOURS] = xcalloc(job->problem_count, sizeof *nearest);
    for (size_t i = 0; i < job->problem_count; i++)
        find_neighbours(job->winners, job->problems[i].values, nearest[i]);
    for (size_t rank = 0; rank < NEIGHBOURS; rank++) {
        for (size_t i = 0; i < job->searched_count; i++) {
            const struct cell *cell = &job->cells[job->searched[i]];
            hint(job, cell, config_near_batch(nearest[cell->problem][rank], cell->batch));
        }
    }
    free(nearest);
}

void hints_give(struct job *job) {
    for (size_t rank = 0; rank < 3; rank++) {
        for (size_t i = 0; i < job->searched_count; i++) {
            const struct cell *cell = &job->cells[job->searched[i]];
            const struct candidate *known[] = {cell->fallback, cell->current, cell->shipped};
            if (known[rank])
                hint(job, cell, known[rank]->values);
        }
    }
    hint_history(job);
    json_decref(job->winners);
    job->winners = NULL;
}
