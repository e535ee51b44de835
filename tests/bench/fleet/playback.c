#include "tests/bench/fleet/playback.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/stats.h"

#include <math.h>
#include <stdlib.h>

/* As in `replay`: a sample repeats a short kernel until it lasts about this long. */
static const double SHORTEST_SAMPLE_US = 1000;

struct build {
    double ready_at;
    double seconds; /* 0: never tried */
    bool finished;  /* or stopped at a limit */
};

struct playback {
    const struct landscape *landscape;
    struct build *builds; /* by group and config */
    double *slot_free_at;
    unsigned slot_count;
};

/* A batch size that was not recorded, such as a final's ragged one, borrows from its neighbours. */
struct source {
    size_t timings; /* the nearest cell */
    size_t binary;  /* the nearest with the same specialisation */
};

struct playback *playback_new(const struct landscape *landscape, unsigned compile_slots) {
    struct playback *playback = xcalloc(1, sizeof *playback);
    *playback = (struct playback){
        .landscape = landscape,
        .builds = xcalloc(landscape->group_count * landscape->space->size, sizeof(struct build)),
        .slot_free_at = xcalloc(compile_slots, sizeof(double)),
        .slot_count = compile_slots};
    return playback;
}

void playback_free(struct playback *playback) {
    free(playback->builds);
    free(playback->slot_free_at);
    free(playback);
}

static int batch_class(int64_t batch) {
    return batch == 1 ? 0 : batch % 16 == 0 ? 1 : 2;
}

static bool find_source(const struct landscape *landscape, const json_t *problem, int64_t batch,
                        struct source *source) {
    int64_t n = json_get_int(problem, "N", 0), k = json_get_int(problem, "K", 0);
    int64_t nearest = INT64_MAX, nearest_alike = INT64_MAX;
    for (size_t i = 0; i < landscape->cell_count; i++) {
        const struct landscape_cell *cell = &landscape->cells[i];
        if (cell->n != n || cell->k != k)
            continue;
        int64_t distance = llabs(cell->m - batch);
        if (distance < nearest) {
            nearest = distance;
            source->timings = i;
        }
        if (distance < nearest_alike && batch_class(cell->m) == batch_class(batch)) {
            nearest_alike = distance;
            source->binary = i;
        }
    }
    return nearest_alike < INT64_MAX;
}

json_t *playback_survey(const struct playback *playback, const Wire__Survey *survey) {
    const struct landscape *landscape = playback->landscape;
    json_t *plans = json_array();
    for (size_t i = 0; i < survey->n_cells; i++) {
        json_t *problem = json_loads(survey->cells[i]->problem_json, 0, NULL);
        struct source source = {0};
        if (find_source(landscape, problem, survey->cells[i]->batch, &source))
            json_array_append_new(
                plans, json_pack("{s:o}", "specialisation",
                                 json_sprintf("%zu", landscape->cells[source.binary].group)));
        json_decref(problem);
    }
    return json_pack("{s:s, s:s, s:o}", "status", "ok", "timing", "recorded", "plans", plans);
}

static const struct build *compile(struct playback *playback, struct task *task, size_t group,
                                   const struct landscape_row *row, double now) {
    struct build *build = &playback->builds[group * playback->landscape->space->size + row->config];
    double limit = task->wire->compile_limit_seconds;
    double seconds = limit > 0 ? fmin(limit, row->compile_seconds) : row->compile_seconds;
    if (build->finished || build->seconds >= seconds)
        return build;
    double *slot = playback->slot_free_at;
    for (unsigned i = 1; i < playback->slot_count; i++)
        if (playback->slot_free_at[i] < *slot)
            slot = &playback->slot_free_at[i];
    *slot = fmax(*slot, now) + seconds;
    *build = (struct build){*slot, seconds, seconds >= row->compile_seconds};
    task->seconds[PHASE_COMPILE] += seconds;
    return build;
}

static double sample_seconds(double launch_us) {
    return fmax(launch_us, SHORTEST_SAMPLE_US) / 1e6;
}

/* Beyond the recorded samples, they repeat. Gives whether larger batches are to be skipped. */
static bool measure(struct task *task, struct order *order, const struct landscape_row *row) {
    const Wire__Order *wire = order->wire;
    Wire__Trial *trial = &order->trial;
    bool cut_off = wire->cutoff_us > 0 && row->samples_us[0] > wire->cutoff_us;
    trial->n_samples_us = cut_off && wire->samples ? 1 : wire->samples;
    trial->samples_us = xcalloc(trial->n_samples_us + 1, sizeof *trial->samples_us);
    for (size_t i = 0; i < trial->n_samples_us; i++) {
        trial->samples_us[i] = row->samples_us[i % row->sample_count];
        task->seconds[PHASE_TIMING] += sample_seconds(trial->samples_us[i]);
    }
    trial->has_error = wire->check;
    task_settle(task, order, TRIAL_OK, NULL);
    return wire->abandon_us > 0 && trial->n_samples_us &&
           stats_median(trial->samples_us, trial->n_samples_us) > wire->abandon_us;
}

/* One config of a task, on its way through a problem's batches. */
struct entrant {
    bool in_space, abandoned;
    uint64_t config;
};

static double play_order(struct playback *playback, struct task *task, struct order *order,
                         const struct source *source, struct entrant *entrant, double now) {
    const struct landscape *landscape = playback->landscape;
    bool known = source && entrant && entrant->in_space;
    const struct landscape_row *row =
        known ? landscape_find(landscape, source->timings, entrant->config) : NULL;
    const struct landscape_row *built =
        known ? landscape_find(landscape, source->binary, entrant->config) : NULL;
    if (!row || !built) {
        task_settle(task, order, TRIAL_UNSUPPORTED, "this was not recorded");
        return now;
    }
    size_t group = landscape->cells[source->binary].group;
    const struct build *build = compile(playback, task, group, built, now);
    order->trial.has_compile_seconds = true;
    order->trial.compile_seconds = build->seconds;
    if (!build->finished)
        task_settle(task, order, TRIAL_COMPILE_TIMEOUT, "the recorded compile took too long");
    else if (row->status != TRIAL_OK)
        task_settle(task, order, row->status, "as recorded");
    else if (entrant->abandoned)
        task_settle(task, order, TRIAL_SKIPPED, NULL);
    else
        entrant->abandoned = measure(task, order, row);
    return build->ready_at;
}

double playback_task(struct playback *playback, struct task *task, double now) {
    size_t count = json_array_size(task->configs);
    struct entrant *entrants = xcalloc(count + 1, sizeof *entrants);
    for (size_t i = 0; i < count; i++)
        entrants[i].in_space = space_config_from_json(
            playback->landscape->space, json_array_get(task->configs, i), &entrants[i].config);
    double ready_at = now;
    for (const struct group *group = task->groups; group < task->groups + task->group_count;
         group++) {
        for (size_t i = 0; i < count; i++)
            entrants[i].abandoned = false;
        for (const struct step *step = group->next; step < group->end; step++) {
            struct source source = {0};
            bool found =
                find_source(playback->landscape, group->problem, step->cell->batch, &source);
            for (size_t i = 0; i < step->order_count; i++) {
                const Wire__Order *wire = step->orders[i]->wire;
                ready_at = fmax(ready_at,
                                play_order(playback, task, step->orders[i], found ? &source : NULL,
                                           wire->has_config ? &entrants[wire->config] : NULL, now));
            }
        }
    }
    free(entrants);
    return ready_at;
}
