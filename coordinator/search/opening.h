/* The proposals that come before a strategy's own: one for each cell that has nothing yet, then
 * the hints of a warm start. */
#pragma once

#include "coordinator/search/ledger.h"

struct opening;

/* `ledger` must outlive the result. */
struct opening *opening_new(const struct ledger *ledger, uint64_t seed);
void opening_free(struct opening *opening);
void opening_hint(struct opening *opening, size_t cell, uint64_t config);
/* Both give false when there is nothing to do. The caller must add the proposal to the ledger. */
/* A config for a cell that has none. */
bool opening_cover(struct opening *opening, struct search_proposal *proposal);
bool opening_follow_hint(struct opening *opening, struct search_proposal *proposal);
