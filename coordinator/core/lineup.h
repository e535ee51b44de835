/* Who takes part in a cell's final, and how each is timed. */
#pragma once

#include "coordinator/core/state.h"

enum {
    LINEUP_MAX = 12
};

/* Adds the orders: the contenders, the vendor's library and stock at the key, then the same
 * contenders at the ragged size if there is one. Adds none if the cell has no contender left. */
void lineup_order(struct lease *lease, struct cell *cell);
