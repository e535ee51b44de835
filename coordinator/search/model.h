/* The model-based strategy: the (config, group) with the most expected gain, summed over cells,
 * for its predicted cost (docs/search.md). */
#pragma once

#include "coordinator/search/ledger.h"

enum model_verdict {
    MODEL_PROPOSED,
    MODEL_NO_GAIN,       /* nothing is expected to gain `least_gain` */
    MODEL_NO_CANDIDATES, /* the space is used up, or too sparse to sample */
};

struct model;

/* `ledger` must outlive the result. */
struct model *model_new(const struct ledger *ledger, uint64_t seed);
void model_free(struct model *model);
/* A gain is a fraction of the time of the mean cell. */
enum model_verdict model_propose(struct model *model, double least_gain,
                                 struct search_proposal *proposal);
