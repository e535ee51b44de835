/* What a search has paid for and seen. Strategies read it; only search.c changes it. */
#pragma once

#include "coordinator/search/search.h"

#define LEDGER_NONE SIZE_MAX

enum outcome {
    OUTCOME_UNKNOWN,
    OUTCOME_TIMED,
    OUTCOME_SKIPPED,
    OUTCOME_FAILED,
};

struct result {
    float time_us;
    enum outcome outcome;
    uint32_t program; /* 0: unknown */
};

/* One config compiled for one group. */
struct point {
    uint64_t config;
    size_t group;
    bool settled;
    bool spilled;
    bool wrong; /* on any cell of any group */
    bool compile_timed_out;
    double compile_seconds;
    struct result *results; /* by `ledger_cell.column` */
};

struct ledger_cell {
    size_t group;
    size_t problem;
    int64_t batch;
    double steps;
    size_t column;
    size_t smaller, larger; /* the next batches of the problem in the group, or LEDGER_NONE */
    size_t leader;          /* the fastest point, or LEDGER_NONE */
    double best_us;
    double floor_us; /* 0: unknown */
    size_t failures;
};

struct ledger_group {
    size_t *cells; /* by problem, then batch */
    size_t cell_count;
    size_t *points;
    size_t point_count;
    unsigned binaries;
};

struct ledger {
    const struct space *space;
    struct ledger_cell *cells;
    size_t cell_count;
    struct ledger_group *groups;
    size_t group_count;
    struct point *points;
    size_t point_count;
    size_t settled_count;
    size_t budget, spent, unsettled; /* in binaries */
    size_t scouting;                 /* the first part of the budget: see choice.h */

    size_t *index; /* open addressing by config: 1 + a point, or 0 */
    size_t index_size;
    bool (*allowed)(void *context, size_t cell, uint64_t config);
    void *context;
    uint64_t *answers; /* recent answers of `allowed` */
    size_t answer_count;
};

void ledger_init(struct ledger *ledger, const struct search_setup *setup);
void ledger_release(struct ledger *ledger);

/* Charges a new, unsettled point. Addresses of points may move. */
size_t ledger_add(struct ledger *ledger, uint64_t config, size_t group);
void ledger_settle(struct ledger *ledger, size_t index);
void ledger_record(struct ledger *ledger, size_t index, const struct search_trial *trial);

/* The point, or LEDGER_NONE. */
size_t ledger_find(const struct ledger *ledger, uint64_t config, size_t group);
/* Not yet tried in the group, and not known to be wrong. */
bool ledger_is_fresh(const struct ledger *ledger, uint64_t config, size_t group);
/* Whether any group has the config, if only in flight. */
bool ledger_is_taken(const struct ledger *ledger, uint64_t config);
/* Whether any group has the results of the config. */
bool ledger_has_settled(const struct ledger *ledger, uint64_t config);
/* Whether the cell is as fast as its card's memory allows, so that no config can gain much. */
bool ledger_is_at_floor(const struct ledger_cell *cell);
/* The share of its time by which the cell is slower than a larger batch of its problem. That should
 * not be, so it is a sign of a better config. */
float ledger_lag(const struct ledger *ledger, size_t cell);
bool ledger_affords(const struct ledger *ledger, size_t group);
bool ledger_allows(const struct ledger *ledger, size_t cell, uint64_t config);
/* Whether any cell of the group allows the config. */
bool ledger_group_allows(const struct ledger *ledger, size_t group, uint64_t config);
/* The time of a point of the cell's group; 0 if it has none, or was wrong anywhere. */
double ledger_time_us(const struct ledger *ledger, size_t index, size_t cell);
