#include "coordinator/core/hints.h"

#include <math.h>
#include <stdlib.h>

enum {
    OWN_CONFIGS = 3
};

/* Another dtype or routing counts as much as a dimension that is four times as large. */
static const double OTHER_KIND_DISTANCE = 2;

/* An entry may lack a parameter, which then takes the default's value, or else its first. */
static void hint(struct job *job, const struct cell *cell, const struct config *known) {
    if (!known)
        return;
    const struct space *space = kernel_rules_space(job->rules);
    json_t *whole = space_config_to_json(space, 0);
    if (cell->fallback)
        json_object_update_existing(whole, cell->fallback->config->values);
    json_object_update_existing(whole, known->values);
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

/* The winners of one problem. */
struct neighbour {
    const struct earlier_winner *first, *end;
    double distance;
};

static void find_neighbours(const struct neighbour *all, size_t count, json_t *problem,
                            struct neighbour nearest[NEARBY_WINNERS]) {
    for (size_t i = 0; i < count; i++) {
        double distance = problem_distance(problem, all[i].first->problem);
        size_t place = NEARBY_WINNERS;
        for (; place > 0 && (!nearest[place - 1].first || distance < nearest[place - 1].distance);
             place--)
            if (place < NEARBY_WINNERS)
                nearest[place] = nearest[place - 1];
        if (place < NEARBY_WINNERS)
            nearest[place] = (struct neighbour){all[i].first, all[i].end, distance};
    }
}

static struct config *config_near_batch(struct neighbour neighbour, int64_t batch) {
    struct config *config = NULL;
    double least = INFINITY;
    for (const struct earlier_winner *winner = neighbour.first; winner != neighbour.end; winner++) {
        double distance = fabs(log2((double)winner->batch / batch));
        if (distance < least) {
            least = distance;
            config = winner->config;
        }
    }
    return config;
}

void hints_find_nearby(struct job *job, const struct earlier_winner *winners, size_t count) {
    struct neighbour *all = NULL;
    size_t problems = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || winners[i].problem)
            ARRAY_APPEND(all, problems)->first = &winners[i];
        all[problems - 1].end = &winners[i + 1];
    }
    for (size_t i = 0; i < job->problem_count; i++) {
        const struct problem *problem = &job->problems[i];
        struct neighbour nearest[NEARBY_WINNERS] = {0};
        find_neighbours(all, problems, problem->values, nearest);
        struct cell *first = &job->cells[problem->first_cell];
        for (struct cell *cell = first; cell < first + problem->cell_count; cell++)
            for (size_t rank = 0; rank < NEARBY_WINNERS; rank++)
                cell->nearby[rank] =
                    config_keep(&job->memory, config_near_batch(nearest[rank], cell->batch));
    }
    free(all);
}

static const struct config *known_config(const struct cell *cell, size_t rank) {
    const struct candidate *own[OWN_CONFIGS] = {cell->fallback, cell->current, cell->shipped};
    if (rank >= OWN_CONFIGS)
        return cell->nearby[rank - OWN_CONFIGS];
    return own[rank] ? own[rank]->config : NULL;
}

void hints_give(struct job *job) {
    for (size_t rank = 0; rank < OWN_CONFIGS + NEARBY_WINNERS; rank++) {
        for (size_t i = 0; i < job->searched_count; i++) {
            const struct cell *cell = &job->cells[job->searched[i]];
            hint(job, cell, known_config(cell, rank));
        }
    }
}
