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
enum grant final_grant(struct core *core, struct card *card, struct assignment *assignment);
void final_result(struct core *core, const struct lease *lease, const Wire__Result *result);
void final_lease_undone(struct core *core, const struct lease *lease, enum lease_ending ending);
/* The search has a new leader on the cell, which its final did not meet. */
void final_outrun(struct core *core, struct job *job, struct cell *cell);
/* A config that was wrong once may be wrong by chance anywhere, so it loses the cells that it has
 * won, also in earlier work. */
void final_withdraw_wrong(struct core *core, struct job *job);
