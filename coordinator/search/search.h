/* The campaign-wide search for one kernel. It does no I/O, and is a function of its seed and of
 * the calls made. It proposes a config for a *group*: the cells that share a specialisation. */
#pragma once

#include "common/kernel/space.h"
#include "common/kernel/trial.h"

enum search_strategy {
    SEARCH_MODEL,
    SEARCH_RANDOM,
    SEARCH_EXHAUSTIVE,
};

struct search_cell {
    size_t group;
    size_t problem; /* equal for cells that differ only in batch size */
    int64_t batch;
    double steps; /* how often a server runs it; 0 for all where that is not known */
};

/* The arrays are copied; `space` and `context` must outlive the search. */
struct search_setup {
    const struct space *space;
    const struct search_cell *cells;
    size_t cell_count;
    const unsigned *group_binaries; /* binaries that one config costs in each group */
    size_t group_count;
    size_t budget; /* in binaries; 0: the search chooses, and exhaustive has no limit */
    uint64_t seed;
    enum search_strategy strategy;
    bool familiar;         /* its hints are known to be good, so it spends less */
    bool may_be_cut_short; /* so every group needs results early */
    /* Whether the config may run on the cell. About a microsecond a call. NULL allows all. */
    bool (*allowed)(void *context, size_t cell, uint64_t config);
    void *context;
};

struct search_proposal {
    uint64_t config;
    size_t group;
};

struct search_trial {
    size_t cell;
    uint64_t config;
    enum trial_status status;
    double time_us; /* median of the samples; for TRIAL_SKIPPED, 0 */
    size_t sample_count;
    double compile_seconds; /* of the binary; 0: unknown */
    bool spilled;
    double floor_us;  /* what reading the cell's bytes takes; 0: unknown */
    uint64_t program; /* equal for configs that run the same code on the cell; 0: unknown */
};

/* How to time a config on a cell. 0 means no limit. */
struct search_race {
    unsigned samples;
    double cutoff_us;  /* a first sample above this is the only one */
    double abandon_us; /* above this, larger batches of the problem are skipped */
};

enum search_step {
    SEARCH_PROPOSED,
    SEARCH_WAITING, /* ask again after `search_settle` */
    SEARCH_FINISHED,
};

struct search;

struct search *search_new(const struct search_setup *setup);
void search_free(struct search *search);

/* Warm start: this config did well on or near the cell. Earlier hints count for more. */
void search_hint(struct search *search, size_t cell, uint64_t config);
/* At most a quarter of the budget is unsettled at once. FINISHED comes only with none unsettled. */
enum search_step search_propose(struct search *search, struct search_proposal *proposal);
struct search_race search_race(const struct search *search, size_t cell);
/* A (config, group) that was not proposed is charged to the budget too, which is how a search is
 * rebuilt from stored trials. */
void search_observe(struct search *search, const struct search_trial *trial);
/* Every trial of the proposal that will ever come has been observed. */
void search_settle(struct search *search, const struct search_proposal *proposal);

/* The cell's best configs, best first, without twins or any that was wrong anywhere.
 * Returns how many. */
size_t search_finalists(const struct search *search, size_t cell, uint64_t *configs, size_t most);
/* Of one of the cell's finalists. */
double search_time_us(const struct search *search, size_t cell, uint64_t config);
/* 0 before any result. */
double search_best_us(const struct search *search, size_t cell);
size_t search_binaries_spent(const struct search *search);
size_t search_budget(const struct search *search);
/* The budget, or the whole space if that is smaller. */
size_t search_most_binaries(const struct search *search);
/* About how many trials the rest of the budget will take. */
double search_trials_left(const struct search *search);
/* How long a compile is worth waiting for, from those seen so far. 0: no opinion yet. */
double search_compile_limit_seconds(const struct search *search);
