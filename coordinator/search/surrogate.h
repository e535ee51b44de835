/* The model-based strategy: the (config, group) with the most expected gain, summed over cells,
 * for its predicted cost (docs/search.md). */
#pragma once

#include "coordinator/search/ledger.h"

enum surrogate_verdict {
    SURROGATE_PROPOSED,
    SURROGATE_NO_GAIN,       /* nothing is expected to gain `least_gain` */
    SURROGATE_NO_CANDIDATES, /* the space is used up, or too sparse to sample */
};

struct surrogate;

/* `ledger` must outlive the result. */
struct surrogate *surrogate_new(const struct ledger *ledger, uint64_t seed);
void surrogate_free(struct surrogate *surrogate);
/* A gain is a fraction of the time of the mean cell. */
enum surrogate_verdict surrogate_propose(struct surrogate *surrogate, double least_gain,
                                         struct search_proposal *proposal);
