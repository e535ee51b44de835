/* A way out of a basin. A switch, which is a parameter with two values, can split a space into
 * halves whose best configs have little in common, and the model soon writes off the half that
 * started worse. So the longer a cell goes without progress, the more a candidate on the other side
 * is judged against the best of its own side. */
#pragma once

#include "coordinator/search/candidates.h"

/* By how much each candidate's bar is lowered on the cell. */
void niches_allowances(const struct scores *scores, size_t cell,
                       const struct candidates *candidates, float allowances[CANDIDATES_MAX]);
