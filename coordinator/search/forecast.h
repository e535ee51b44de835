/* A Gaussian process over a fixed list of candidates, told one result at a time.
 *
 * A result comes from the quantity itself or from a related one, its *source*, which is the
 * quantity times a correlation plus something of its own. */
#pragma once

#include "coordinator/search/similarity.h"

enum {
    FORECAST_MAX_RESULTS = 320 /* further ones are ignored */
};

struct evidence {
    const struct coordinates *config;
    const float *similarities; /* to each candidate, padded to whole blocks */
    size_t source;
    float correlation; /* 1 for the quantity itself */
};

struct forecast;

struct forecast *forecast_new(void);
void forecast_free(struct forecast *forecast);
/* Forgets everything. `similarity` must not change until the next reset. */
void forecast_reset(struct forecast *forecast, const struct similarity *similarity,
                    size_t candidate_count, float prior_mean);
void forecast_tell(struct forecast *forecast, const struct evidence *evidence, float value);
/* A result that is still to come: it narrows the spread and leaves the means as they are. Nothing
 * may be told after this. */
void forecast_await(struct forecast *forecast, const struct evidence *evidence);

float forecast_mean(const struct forecast *forecast, size_t candidate);
/* By how much the candidate is expected to exceed the bar, counting a miss as 0. */
float forecast_excess(const struct forecast *forecast, size_t candidate, float bar, float boldness);
