/* What each candidate is expected to gain on one delegate cell. */
#pragma once

#include "coordinator/search/evidence.h"
#include "coordinator/search/forecast.h"

struct cell_gains {
    size_t cell;
    float weight; /* its share of the campaign */
    float bar;    /* the level of its leader */
    float lag;    /* see `ledger_lag` */
    float reach;  /* the level that it can expect of a config which some group has tried */
    struct source sources[SCORES_MAX_SOURCES];
    size_t source_count;
    struct forecast *forecast;
    bool allowed[CANDIDATES_MAX];
    float allowances[CANDIDATES_MAX]; /* see niches.h */
    /* Both are weighted, and 0 where not allowed. */
    float gains[CANDIDATES_MAX];       /* over `bar` */
    float discoveries[CANDIDATES_MAX]; /* over `reach` */
};

/* `cell`, `weight` and `forecast` must be set. */
void cell_gains_fit(struct cell_gains *expected, const struct scores *scores,
                    struct evidence_cache *cache);
/* Takes account of a point that was proposed since the fit. */
void cell_gains_await(struct cell_gains *expected, struct evidence_cache *cache, size_t point);
