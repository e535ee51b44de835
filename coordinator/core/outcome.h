/* A final's trials as contenders, and the record of how a cell ended. */
#pragma once

#include "coordinator/core/decision.h"
#include "coordinator/core/lineup.h"

/* Borrows from the lease and its result. The first `count` orders and trials are the contenders'
 * at the key, and the next is the vendor's. */
struct final_run {
    const struct lease *lease;
    const Wire__Result *result;
    struct cell *cell;
    struct contender contenders[LINEUP_MAX];
    size_t count;
    size_t first_ragged;  /* the order from which the contenders run again */
    int64_t ragged_batch; /* 0: none ran */
};

void final_run_read(struct final_run *run, const struct lease *lease, const Wire__Result *result);

/* Each of these moves the cell to its new state and records it. */
void outcome_decide(struct core *core, const struct final_run *run, const struct contender *winner);
void outcome_fail(struct core *core, struct job *job, struct cell *cell);
/* Takes back any decision. */
void outcome_reopen(struct core *core, struct job *job, struct cell *cell, enum cell_state state);
