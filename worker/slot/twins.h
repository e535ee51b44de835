/* While exploring, a card times each program once on a cell. Another config that gives the same
 * program and the same launch, its twin, takes over that time. Finals time every config. */
#pragma once

#include "worker/slot/measurement.h"

#include <glib.h>

/* Starts zeroed. */
struct twins {
    GHashTable *timed;
};

void twins_clear(struct twins *twins);

/* Before a request: gives its times to each order whose twin has been timed, and holds back each
 * whose twin is in the same request. Returns whether any order is left to ask for. */
bool twins_lend(const struct twins *twins, const struct measurement *measurement);

/* After the answer has been judged. */
void twins_note(struct twins *twins, const struct measurement *measurement);
