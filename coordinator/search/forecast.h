/* A Gaussian process over the candidates, told one result at a time. */
#pragma once

#include "coordinator/search/evidence.h"

enum {
    FORECAST_MAX_RESULTS = 320 /* further ones are ignored */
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
/* By how much the candidate is expected to exceed the bar, counting a miss as 0. `boldness`
 * multiplies the spread. */
float forecast_excess(const struct forecast *forecast, size_t candidate, float bar, float boldness);
