/* The ledger's points as evidence about the candidates. All forecasts share the comparisons. */
#pragma once

#include "coordinator/search/candidates.h"

struct comparison {
    struct coordinates config;
    float similarities[CANDIDATES_MAX]; /* to each candidate */
};

/* A result comes from the forecast quantity itself or from a related one, its *source*, which is
 * the quantity times a correlation plus something of its own. */
struct evidence {
    const struct comparison *comparison;
    size_t source;
    float correlation; /* 1 for the quantity itself */
};

/* Starts as its first three fields. */
struct evidence_cache {
    const struct ledger *ledger;
    const struct similarity *similarity;
    const struct candidates *candidates;
    struct comparison **comparisons; /* by point; NULL until needed */
    size_t count;
};

/* Due whenever the similarity or the candidates change, and at the end. */
void evidence_forget(struct evidence_cache *cache);
struct evidence evidence_of(struct evidence_cache *cache, size_t point, size_t source,
                            float correlation);
