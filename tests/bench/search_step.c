/* The CPU time of the search's steps on a made-up kernel with a million configs. */
#include "common/base/memory.h"
#include "coordinator/search/search.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    BUDGET = 192,
    BATCHES = 18,
    GROUPS = 6,
};

static double time_of(const struct space *space, size_t cell, uint64_t config) {
    double time_us = 10;
    for (size_t i = 0; i < space->parameter_count; i++) {
        size_t best = i < 2 ? (cell * (i + 1) / 7) % 10 : 3;
        time_us *= 1 + 0.1 * fabs((double)space_value_index(space, config, i) - (double)best);
    }
    return time_us;
}

static void run(const struct space *space, size_t cell_count) {
    struct search_cell *cells = xcalloc(cell_count, sizeof *cells);
    for (size_t i = 0; i < cell_count; i++)
        cells[i] = (struct search_cell){i % GROUPS, i / BATCHES, 1 << (i % BATCHES)};
    struct search *search = search_new(&(struct search_setup){
        space, cells, cell_count, (unsigned[GROUPS]){1, 1, 1, 1, 1, 1}, GROUPS, BUDGET});
    struct search_proposal proposals[BUDGET + 1];
    double total_ms = 0, longest_ms = 0;
    for (size_t proposed = 0, settled = 0;;) {
        clock_t start = clock();
        enum search_step step = search_propose(search, &proposals[proposed]);
        double ms = (double)(clock() - start) * 1000 / CLOCKS_PER_SEC;
        total_ms += ms;
        longest_ms = fmax(longest_ms, ms);
        if (step == SEARCH_FINISHED)
            break;
        if (step == SEARCH_PROPOSED) {
            proposed++;
            continue;
        }
        const struct search_proposal *next = &proposals[settled++];
        for (size_t i = next->group; i < cell_count; i += GROUPS)
            search_observe(search, &(struct search_trial){i, next->config, TRIAL_OK,
                                                          time_of(space, i, next->config), 3, 1});
        search_settle(search, next);
    }
    printf("%5zu cells: %zu proposals take %.0f ms in all, the longest %.0f ms\n", cell_count,
           search_binaries_spent(search), total_ms, longest_ms);
    search_free(search);
    free(cells);
}

int main(void) {
    json_t *values = json_loads("[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]", 0, NULL);
    json_t *definition = json_object();
    for (const char *name = "abcdef"; *name; name++)
        json_object_setn(definition, name, 1, values);
    struct error error = {0};
    struct space *space = space_new(definition, &error);
    run(space, 180);
    run(space, 1800);
    space_free(space);
    json_decref(definition);
    json_decref(values);
    return 0;
}
