/* Runs the real search on a landscape, as one host with one card would. */
#pragma once

#include "coordinator/replay/landscape.h"
#include "coordinator/search/search.h"

struct replay_settings {
    size_t budget; /* 0: the search chooses */
    uint64_t seed;
    enum search_strategy strategy;
    size_t compile_slots; /* and so the proposals in flight */
    const json_t *prior;  /* a checked one, or NULL */
};

struct replay_trial {
    size_t cell;
    const struct landscape_row *row;
};

/* It points into the landscape. */
struct replay {
    size_t binaries, budget;
    struct replay_trial *trials; /* of the explore phase, in order; the final repeats some */
    size_t trial_count;
    struct replay_trial *winners; /* by cell, without cells on which nothing ran */
    size_t winner_count;
    double compile_seconds; /* summed over slots */
    double measure_seconds;
    double wall_seconds;
    double regret, worst_regret; /* the geometric mean and the largest over winners; 0 without */
};

struct replay *replay_run(const struct landscape *landscape,
                          const struct replay_settings *settings);
void replay_free(struct replay *replay);
/* The winner's true time over the best of its cell. */
double replay_regret(const struct landscape *landscape, const struct replay_trial *winner);
