/* Stock in a final: what the user's engine runs for the cell's layer without tunefleet. It cannot
 * win, since no file can name it, but the verdict rests on its time. */
#pragma once

#include "common/kernel/stock.h"
#include "coordinator/core/state.h"

/* The hash of the settings under which the surveyed card times stock, or NULL if it cannot. */
const char *stock_settings(const struct cell *cell);
/* Adds the layer as stock runs it, and what the tuned kernel's layer runs beside that kernel. */
void stock_order(struct lease *lease, const struct cell *cell, struct order order);
/* Sets `outcome->stock` from the outcome's other times, and from the final's trials. */
void stock_compare(struct core *core, const struct lease *lease, const Wire__Result *result,
                   struct cell_outcome *outcome);
