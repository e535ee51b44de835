#include "coordinator/replay/replay.h"

#include "common/base/memory.h"
#include "common/base/stats.h"
#include "coordinator/search/prior.h"

#include <math.h>
#include <stdlib.h>

enum {
    FINALISTS = 4
};

/* A sample repeats a short kernel until it lasts about this long. */
static const double MIN_SAMPLE_US = 1000;

struct flight {
    struct search_proposal proposal;
    double compile_seconds;
    double ready_at;
};

struct host {
    const struct landscape *landscape;
    struct search *search;
    struct replay *replay; /* its `wall_seconds` is the clock */
    struct flight *flights;
    size_t flight_count;
};

static bool has_row(void *context, size_t cell, uint64_t config) {
    return landscape_find(context, cell, config) != NULL;
}

static struct search *start_search(const struct landscape *landscape,
                                   const struct replay_settings *settings) {
    struct search_cell *cells = xcalloc(landscape->cell_count, sizeof *cells);
    unsigned *binaries = xcalloc(landscape->group_count, sizeof *binaries);
    for (size_t i = 0; i < landscape->cell_count; i++) {
        const struct landscape_cell *cell = &landscape->cells[i];
        cells[i] = (struct search_cell){cell->group, cell->problem, cell->m};
        binaries[cell->group] = 1;
    }
    const struct search_setup setup = {.space = landscape->space,
                                       .cells = cells,
                                       .cell_count = landscape->cell_count,
                                       .group_binaries = binaries,
                                       .group_count = landscape->group_count,
                                       .budget = settings->budget,
                                       .seed = settings->seed,
                                       .strategy = settings->strategy,
                                       .allowed = has_row,
                                       .context = (void *)landscape};
    struct search *search = search_new(&setup);
    prior_hint(settings->prior, &setup, search);
    free(cells);
    free(binaries);
    return search;
}

static const struct landscape_row *row_for(const struct landscape *landscape, size_t cell,
                                           const struct search_proposal *proposal) {
    return landscape->cells[cell].group == proposal->group
               ? landscape_find(landscape, cell, proposal->config)
               : NULL;
}

static void start_compile(struct host *host, const struct search_proposal *proposal) {
    const struct landscape_row *row = NULL;
    for (size_t i = 0; !row; i++)
        row = row_for(host->landscape, i, proposal);
    host->replay->compile_seconds += row->compile_seconds;
    host->flights[host->flight_count++] = (struct flight){
        *proposal, row->compile_seconds, host->replay->wall_seconds + row->compile_seconds};
}

/* The median of the row's first samples, which are paid for. */
static double measure(struct replay *replay, const struct landscape_row *row, size_t samples) {
    for (size_t i = 0; i < samples; i++) {
        double seconds = fmax(row->samples_us[i], MIN_SAMPLE_US) / 1e6;
        replay->measure_seconds += seconds;
        replay->wall_seconds += seconds;
    }
    return stats_median(row->samples_us, samples);
}

/* Returns whether the larger batches of the problem are to be skipped. */
static bool run_trial(struct host *host, const struct landscape_row *row,
                      struct search_trial *trial) {
    *ARRAY_APPEND(host->replay->trials, host->replay->trial_count) =
        (struct replay_trial){trial->cell, row};
    trial->status = row->status;
    if (row->status != TRIAL_OK)
        return false;
    struct search_race race = search_race(host->search, trial->cell);
    trial->sample_count = race.samples < row->sample_count ? race.samples : row->sample_count;
    if (race.cutoff_us > 0 && row->samples_us[0] > race.cutoff_us)
        trial->sample_count = 1;
    trial->time_us = measure(host->replay, row, trial->sample_count);
    return race.abandon_us > 0 && trial->time_us > race.abandon_us;
}

static void run_next_flight(struct host *host) {
    struct flight *first = host->flights;
    for (size_t i = 1; i < host->flight_count; i++)
        if (host->flights[i].ready_at < first->ready_at)
            first = &host->flights[i];
    struct flight flight = *first;
    *first = host->flights[--host->flight_count];
    host->replay->wall_seconds = fmax(host->replay->wall_seconds, flight.ready_at);

    size_t abandoned = SIZE_MAX;
    for (size_t i = 0; i < host->landscape->cell_count; i++) {
        const struct landscape_row *row = row_for(host->landscape, i, &flight.proposal);
        if (!row)
            continue;
        struct search_trial trial = {.cell = i,
                                     .config = row->config,
                                     .status = TRIAL_SKIPPED,
                                     .compile_seconds = flight.compile_seconds};
        size_t problem = host->landscape->cells[i].problem;
        if (problem != abandoned && run_trial(host, row, &trial))
            abandoned = problem;
        search_observe(host->search, &trial);
    }
    search_settle(host->search, &flight.proposal);
}

static void run_final(struct host *host, size_t cell) {
    struct replay *replay = host->replay;
    uint64_t finalists[FINALISTS];
    size_t count = search_finalists(host->search, cell, finalists, FINALISTS);
    struct replay_trial winner = {cell, NULL};
    double best_us = INFINITY;
    for (size_t i = 0; i < count; i++) {
        const struct landscape_row *row = landscape_find(host->landscape, cell, finalists[i]);
        double time_us = measure(replay, row, row->sample_count);
        if (time_us < best_us) {
            best_us = time_us;
            winner.row = row;
        }
    }
    if (winner.row)
        *ARRAY_APPEND(replay->winners, replay->winner_count) = winner;
}

double replay_regret(const struct landscape *landscape, const struct replay_trial *winner) {
    return winner->row->true_us / landscape->cells[winner->cell].best_us;
}

static void score(struct replay *replay, const struct landscape *landscape) {
    double *regrets = xcalloc(replay->winner_count, sizeof *regrets);
    for (size_t i = 0; i < replay->winner_count; i++) {
        regrets[i] = replay_regret(landscape, &replay->winners[i]);
        replay->worst_regret = fmax(replay->worst_regret, regrets[i]);
    }
    if (replay->winner_count)
        replay->regret = stats_geometric_mean(regrets, replay->winner_count);
    free(regrets);
}

struct replay *replay_run(const struct landscape *landscape,
                          const struct replay_settings *settings) {
    struct replay *replay = xcalloc(1, sizeof *replay);
    struct host host = {landscape, start_search(landscape, settings), replay,
                        xcalloc(settings->compile_slots, sizeof *host.flights)};
    for (;;) {
        struct search_proposal proposal;
        while (host.flight_count < settings->compile_slots &&
               search_propose(host.search, &proposal) == SEARCH_PROPOSED)
            start_compile(&host, &proposal);
        if (!host.flight_count)
            break;
        run_next_flight(&host);
    }
    for (size_t i = 0; i < landscape->cell_count; i++)
        run_final(&host, i);
    replay->binaries = search_binaries_spent(host.search);
    replay->budget = search_budget(host.search);
    score(replay, landscape);
    search_free(host.search);
    free(host.flights);
    return replay;
}

void replay_free(struct replay *replay) {
    if (!replay)
        return;
    free(replay->trials);
    free(replay->winners);
    free(replay);
}
