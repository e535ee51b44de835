#include "coordinator/search/costs.h"

#include "common/base/memory.h"
#include "coordinator/search/forecast.h"
#include "coordinator/search/roles.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_POINTS = 160
};

/* A spill counts as this much of a failure, since a config that spills can still win. */
static const float SPILL_TROUBLE = 0.2F;
static const float MIN_CHANCE = 0.05F;
/* The rest of the cost, measuring and a place in the budget, is the same for every config. */
static const float COMPILE_SHARE = 0.2F;
/* Each point is a source of its own, which allows for jumps and for noise. */
static const float POINT_CORRELATION = 0.98F;

/* The share of a point's trials that failed. NAN without trials. */
static float trouble_of(const struct ledger *ledger, const struct point *point) {
    float failed = 0, run = 0;
    for (size_t i = 0; i < ledger->groups[point->group].cell_count; i++) {
        failed += point->results[i].outcome == OUTCOME_FAILED;
        run += point->results[i].outcome != OUTCOME_UNKNOWN;
    }
    if (run == 0)
        return NAN;
    return point->wrong ? 1 : fmaxf(failed / run, point->spilled ? SPILL_TROUBLE : 0);
}

/* A compile that was cut off counts as twice as long. */
static float log_compile_of(const struct point *point) {
    if (point->compile_seconds <= 0)
        return NAN;
    return (float)log(point->compile_seconds * (point->compile_timed_out ? 2 : 1) + 0.01);
}

/* `values` is by point, with NAN for unknown. Returns their mean. */
static float fit(struct forecast *forecast, struct evidence_cache *cache, const float *values) {
    size_t count = cache->ledger->point_count;
    float sum = 0, known = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(values[i])) {
            sum += values[i];
            known++;
        }
    float mean = known > 0 ? sum / known : 0;
    bool *kept = xcalloc(count, sizeof *kept);
    scores_thin(values, count, MAX_POINTS, kept);
    forecast_reset(forecast, cache->similarity, cache->candidates->count, mean);
    for (size_t i = 0; i < count; i++)
        if (kept[i]) {
            struct evidence evidence = evidence_of(cache, i, i, POINT_CORRELATION);
            forecast_tell(forecast, &evidence, values[i]);
        }
    free(kept);
    return mean;
}

void costs_forecast(const struct ledger *ledger, const struct candidates *candidates,
                    float costs[CANDIDATES_MAX]) {
    /* Not the roles learnt from times: a parameter that is idle for speed may decide a failure. */
    struct roles prior;
    roles_init(&prior, ledger->space);
    struct evidence_cache cache = {ledger, prior.similarity, candidates};
    struct forecast *forecast = forecast_new();
    float *values = xcalloc(ledger->point_count, sizeof *values);

    for (size_t i = 0; i < ledger->point_count; i++)
        values[i] = log_compile_of(&ledger->points[i]);
    float typical = fit(forecast, &cache, values);
    for (size_t i = 0; i < candidates->count; i++)
        costs[i] = 1 - COMPILE_SHARE + COMPILE_SHARE * expf(forecast_mean(forecast, i) - typical);

    for (size_t i = 0; i < ledger->point_count; i++)
        values[i] = trouble_of(ledger, &ledger->points[i]);
    fit(forecast, &cache, values);
    for (size_t i = 0; i < candidates->count; i++) {
        /* Squared: a failure teaches nothing about speed, so its region keeps looking new. */
        float chance = fminf(fmaxf(1 - forecast_mean(forecast, i), MIN_CHANCE), 1);
        costs[i] /= chance * chance;
    }
    free(values);
    forecast_free(forecast);
    evidence_forget(&cache);
    roles_release(&prior);
}
