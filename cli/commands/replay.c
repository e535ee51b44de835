#include "coordinator/replay/replay.h"
#include "cli/command.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "coordinator/replay/distil.h"
#include "coordinator/search/prior.h"

#include <inttypes.h>
#include <stdlib.h>

static const struct option_spec replay_options[] = {
    {"budget", OPTION_INT, "BINARIES", "binaries to compile at most (default: the search chooses)",
     .min = 1, .max = 1e9},
    {"seed", OPTION_INT, "N", "seed of the search", .fallback = "0"},
    {"search", OPTION_TEXT, "STRATEGY", "how to choose configs", .fallback = "model",
     .choices = "model|random|exhaustive"},
    {"compile-slots", OPTION_INT, "N", "binaries in flight at once", .fallback = "16", .min = 1,
     .max = 4096},
    {"prior", OPTION_TEXT, "FILE", "start from this prior (default: none)"},
    {"write-prior", OPTION_TEXT, "FILE", "make a prior from the landscapes instead of replaying"},
    {0},
};

static json_t *size_to_json(int64_t size) {
    return size ? json_integer(size) : json_null();
}

/* `configs` caches the objects by config, since a replay may have 200,000 trials. */
static json_t *trial_to_json(const struct landscape *landscape, const struct replay_trial *trial,
                             json_t *configs) {
    const struct landscape_cell *cell = &landscape->cells[trial->cell];
    char key[24];
    snprintf(key, sizeof key, "%" PRIu64, trial->row->config);
    if (!json_object_get(configs, key))
        json_object_set_new(configs, key,
                            space_config_to_json(landscape->space, trial->row->config));
    return json_pack("{s:o, s:o, s:o, s:O}", "N", size_to_json(cell->n), "K", size_to_json(cell->k),
                     "M", size_to_json(cell->m), "config", json_object_get(configs, key));
}

static json_t *regret_to_json(double regret) {
    return regret > 0 ? json_real(regret) : json_null();
}

static void print_json(const struct landscape *landscape, const struct replay *replay) {
    json_t *configs = json_object(), *winners = json_array(), *evaluated = json_array();
    for (size_t i = 0; i < replay->winner_count; i++) {
        const struct replay_trial *winner = &replay->winners[i];
        json_t *entry = trial_to_json(landscape, winner, configs);
        json_object_set_new(entry, "regret", json_real(replay_regret(landscape, winner)));
        json_array_append_new(winners, entry);
    }
    for (size_t i = 0; i < replay->trial_count; i++)
        json_array_append_new(evaluated, trial_to_json(landscape, &replay->trials[i], configs));
    json_t *result =
        json_pack("{s:I, s:I, s:I, s:f, s:f, s:f, s:o, s:o, s:o, s:o}", "binaries",
                  (json_int_t)replay->binaries, "budget", (json_int_t)replay->budget, "cells",
                  (json_int_t)landscape->cell_count, "compile_seconds", replay->compile_seconds,
                  "measure_seconds", replay->measure_seconds, "wall_seconds", replay->wall_seconds,
                  "regret", regret_to_json(replay->regret), "worst_regret",
                  regret_to_json(replay->worst_regret), "winners", winners, "evaluated", evaluated);
    json_print(result);
    json_decref(result);
    json_decref(configs);
}

static void print_text(const struct landscape *landscape, const struct replay *replay) {
    bool shaped = landscape->cells[0].m != 0;
    struct table *table =
        table_new(shaped ? ">N|>K|>M|>TIME (us)|>REGRET|CONFIG" : ">TIME (us)|>REGRET|CONFIG");
    for (size_t i = 0; i < replay->winner_count; i++) {
        const struct replay_trial *winner = &replay->winners[i];
        const struct landscape_cell *cell = &landscape->cells[winner->cell];
        if (shaped) {
            table_cell(table, "%" PRId64, cell->n);
            table_cell(table, "%" PRId64, cell->k);
            table_cell(table, "%" PRId64, cell->m);
        }
        json_t *config = space_config_to_json(landscape->space, winner->row->config);
        char *text = json_describe(config);
        table_cell(table, "%.2f", winner->row->true_us);
        table_cell(table, "%.3f", replay_regret(landscape, winner));
        table_cell(table, "%s", text);
        free(text);
        json_decref(config);
    }
    table_finish(table, stdout);
    printf("\nbinaries:  %zu, in %zu trials\n", replay->binaries, replay->trial_count);
    printf("simulated: %.1f s compiling, %.1f s measuring, %.1f s from start to end\n",
           replay->compile_seconds, replay->measure_seconds, replay->wall_seconds);
    if (replay->winner_count)
        printf("regret:    %.4f, worst cell %.3f\n", replay->regret, replay->worst_regret);
}

static bool write_prior(const struct landscape *landscape, const char *path, struct error *error) {
    json_t *prior = distil_prior(landscape);
    bool ok = (json_array_size(json_object_get(prior, "configs")) ||
               error_set(error, ERROR_INPUT, "no config ran in these landscapes")) &&
              json_write_file(prior, path, error);
    json_decref(prior);
    return ok;
}

static json_t *read_prior(const char *path, struct error *error) {
    json_t *prior = json_read_file(path, error);
    if (!prior || prior_check(prior, error))
        return prior;
    error_prefix(error, "%s", path);
    json_decref(prior);
    return NULL;
}

static bool replay_on(const struct landscape *landscape, const json_t *prior,
                      const struct options *options, struct error *error) {
    const char *strategy = options_text(options, "search");
    struct replay_settings settings = {
        .budget = (size_t)options_int(options, "budget"),
        .seed = (uint64_t)options_int(options, "seed"),
        .strategy = text_equal(strategy, "random")       ? SEARCH_RANDOM
                    : text_equal(strategy, "exhaustive") ? SEARCH_EXHAUSTIVE
                                                         : SEARCH_MODEL,
        .compile_slots = (size_t)options_int(options, "compile-slots"),
        .prior = prior,
    };
    struct replay *replay = replay_run(landscape, &settings);
    (options_given(options, "json") ? print_json : print_text)(landscape, replay);
    size_t unsolved = landscape->cell_count - replay->winner_count;
    if (unsolved)
        error_set(error, ERROR_FAILED,
                  "%zu of %zu cells have no winner: no config that was tried ran there%s", unsolved,
                  landscape->cell_count,
                  replay->binaries == settings.budget ? "; raise --budget" : "");
    replay_free(replay);
    return !unsolved;
}

static bool run_replay(const struct options *options, struct error *error) {
    const char *given = options_text(options, "prior");
    const char *wanted = options_text(options, "write-prior");
    json_t *prior = given ? read_prior(given, error) : NULL;
    if (given && !prior)
        return false;
    size_t count = options_count(options, NULL);
    const char **paths = xcalloc(count, sizeof *paths);
    for (size_t i = 0; i < count; i++)
        paths[i] = options_at(options, NULL, i);
    struct landscape *landscape = landscape_read(paths, count, error);
    bool ok = landscape && (wanted ? write_prior(landscape, wanted, error)
                                   : replay_on(landscape, prior, options, error));
    free(paths);
    landscape_free(landscape);
    json_decref(prior);
    return ok;
}

const struct command command_replay = {
    .name = "replay",
    .section = SECTION_UPKEEP,
    .place = 3,
    .common = {.obeyed = "json", .without_effect = SESSION_FLAGS "|device|channel"},
    .summary = "run the search on recorded landscapes",
    .arguments = "FILE...",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .example = "replay tests/data/landscapes/*.csv.gz --budget 192",
    .tables = {replay_options},
    .run = run_replay,
};
