/* What each candidate is expected to gain on one delegate cell. */
#pragma once

#include "coordinator/search/evidence.h"
#include "coordinator/search/forecast.h"

struct cell_gains {
    size_t cell;
    float weight; /* its share of the campaign */
    float bar;    /* the level to beat */
    struct source sources[SCORES_MAX_SOURCES];
    size_t source_count;
    struct forecast *forecast;
    bool allowed[CANDIDATES_MAX];
    float gains[CANDIDATES_MAX]; /* weighted; 0 where not allowed */
};

/* `cell`, `weight` and `forecast` must be set. */
void cell_gains_fit(struct cell_gains *expected, const struct scores *scores,
                    struct evidence_cache *cache);
/* Takes account of a point that was proposed since the fit. */
void cell_gains_await(struct cell_gains *expected, struct evidence_cache *cache, size_t point);
