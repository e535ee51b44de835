#include "coordinator/replay/distil.h"

#include "common/base/memory.h"
#include "coordinator/search/prior.h"

#include <math.h>
#include <stdlib.h>

enum {
    CONFIGS = 16
};
/* A config is listed for a batch size if it is this close to the best on one of its cells. */
static const double CLOSE = 0.97;

static double score(const struct landscape_cell *cell, const struct landscape_row *row) {
    return row && row->status == TRIAL_OK ? cell->best_us / row->true_us : 0;
}

static double gain_of(const struct landscape *landscape, const double *reached, uint64_t config) {
    double gain = 0;
    for (size_t i = 0; i < landscape->cell_count; i++)
        gain +=
            fmax(score(&landscape->cells[i], landscape_find(landscape, i, config)) - reached[i], 0);
    return gain;
}

/* The config that adds most to what the cells have reached. False if none adds anything. */
static bool choose_next(const struct landscape *landscape, const double *reached,
                        uint64_t *chosen) {
    double most = 0;
    for (size_t i = 0; i < landscape->cell_count; i++) {
        const struct landscape_cell *cell = &landscape->cells[i];
        for (const struct landscape_row *row = cell->rows; row < cell->rows + cell->row_count;
             row++) {
            double gain = score(cell, row) >= fmax(CLOSE, reached[i])
                              ? gain_of(landscape, reached, row->config)
                              : 0;
            if (gain > most) {
                most = gain;
                *chosen = row->config;
            }
        }
    }
    return most > 0;
}

static void add_once(json_t *batches, int64_t batch) {
    size_t place = 0;
    while (place < json_array_size(batches) &&
           json_integer_value(json_array_get(batches, place)) < batch)
        place++;
    if (place == json_array_size(batches) ||
        json_integer_value(json_array_get(batches, place)) != batch)
        json_array_insert_new(batches, place, json_integer(batch));
}

json_t *distil_prior(const struct landscape *landscape) {
    json_t *entries = json_array();
    double *reached = xcalloc(landscape->cell_count, sizeof *reached);
    for (uint64_t config = 0;
         json_array_size(entries) < CONFIGS && choose_next(landscape, reached, &config);) {
        json_t *batches = json_array();
        for (size_t i = 0; i < landscape->cell_count; i++) {
            double own = score(&landscape->cells[i], landscape_find(landscape, i, config));
            reached[i] = fmax(reached[i], own);
            if (own >= CLOSE)
                add_once(batches, landscape->cells[i].m);
        }
        json_array_append_new(entries, json_pack("{s:o, s:o}", "config",
                                                 space_config_to_json(landscape->space, config),
                                                 "batches", batches));
    }
    free(reached);
    return json_pack("{s:i, s:o}", "prior_version", PRIOR_VERSION, "configs", entries);
}
