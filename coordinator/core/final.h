/* Finals: one task for each cell, in which its contenders are checked and timed side by side. */
#pragma once

#include "coordinator/core/lease.h"

enum {
    /* A first guess at a final's cost in explore trials: it has a dozen, each checked and sampled
     * more. */
    FINAL_COST_IN_TRIALS = 40
};

/* Makes the open cells due: in a recheck those with an entry to check, else all. */
void final_begin(struct job *job);
enum grant final_grant(struct core *core, struct card *card, struct post *post);
void final_result(struct core *core, const struct lease *lease, const Wire__Result *result);
void final_lease_undone(struct core *core, const struct lease *lease, enum lease_ending ending);
bool final_recheck_passed(const struct cell *cell);
