/* Deletes old trials that nothing rests on. */
#pragma once

#include "db/db.h"

struct pruned {
    int64_t trials, bytes;
    int64_t last_cell; /* where the next step goes on; 0 once no cell is left */
};

/* Prunes the next few cells after `after_cell` in one short transaction, or only counts. */
MUST_CHECK bool db_prune_step(struct db *db, double days, int64_t after_cell, bool dry_run,
                              struct pruned *pruned, struct error *error);
/* Lets new trials use the space at once, instead of after the server's own next vacuum. */
MUST_CHECK bool db_prune_vacuum(struct db *db, struct error *error);
