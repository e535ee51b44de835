/* What the compiler ignores. Two configs are twins if they gave the same program on every cell that
 * ran both. A change of one value that has only made twins is expected to make another. */
#pragma once

#include "coordinator/search/ledger.h"

struct twins;

/* NULL while the ledger holds no twins, and the functions below accept that. */
struct twins *twins_learn(const struct ledger *ledger);
void twins_free(struct twins *twins);

/* The chance that the config is not the twin of one that the group has, or has in flight. */
float twins_novelty(const struct twins *twins, uint64_t config, size_t group);
