#include "coordinator/search/cell_gains.h"

#include "coordinator/search/niches.h"

#include <math.h>

enum {
    SOURCE_RESULTS = 72 /* of the first source; the second gives half as many, and so on */
};

static const float PRIOR_LEVEL = -0.62F;
/* The bar of a cell on which nothing has run, and the hope that is left after each failure. */
static const float EMPTY_BAR = -0.3F, PERSISTENCE = 0.8F;
/* A gain smaller than this would not survive the final. */
static const float MARGIN = 0.009F;
/* The search explores at first. Over the last part of the budget it turns to what is safe. */
static const float FIRST_BOLDNESS = 1.5F, LAST_BOLDNESS = 0.6F, LAST_PART = 0.6F;
/* With more cells a gamble is likelier to pay on one of them, up to a point. */
static const float CROWD_POWER = 0.24F, LARGEST_CROWD = 44;
/* A cell that lags is unlike those from which it is forecast, and has more to gain. */
static const float TRANSPLANT_BOLDNESS = 1.1F, LAG_BOLDNESS = 4, LAG_WEIGHT = 1.7F;

static void tell_scores(struct cell_gains *expected, const struct scores *scores,
                        struct evidence_cache *cache, const struct source *source, size_t most) {
    size_t group = scores->ledger->cells[source->cell].group;
    const struct score_table *table = &scores->tables[group];
    const float *values = scores_of(scores, source->cell);
    bool kept[SCORES_MAX_POINTS];
    scores_thin(values, table->point_count, most, kept);
    for (size_t i = 0; i < table->point_count; i++)
        if (kept[i]) {
            struct evidence evidence =
                evidence_of(cache, table->points[i], group, source->correlation);
            forecast_tell(expected->forecast, &evidence, scores_level(source->scale * values[i]));
        }
}

/* The expected gain of a point in flight is not offered a second time.
 * Returns whether the point bears on the cell's gains. */
static bool await_point(struct cell_gains *expected, struct evidence_cache *cache, size_t index) {
    const struct ledger *ledger = cache->ledger;
    const struct point *point = &ledger->points[index];
    struct source source = {expected->cell, 1, 1};
    for (size_t i = 0; i < expected->source_count; i++)
        if (ledger->cells[expected->sources[i].cell].group == point->group)
            source = expected->sources[i];
    if (ledger->cells[source.cell].group != point->group ||
        !ledger_allows(ledger, source.cell, point->config))
        return false;
    for (size_t i = 0; i < cache->candidates->count; i++) {
        if (cache->candidates->configs[i] != point->config || !expected->allowed[i])
            continue;
        if (source.cell == expected->cell)
            expected->bar += forecast_excess(expected->forecast, i, expected->bar, 1);
        expected->reach +=
            source.correlation * forecast_excess(expected->forecast, i, expected->reach, 1);
        expected->reach = fmaxf(expected->reach, expected->bar);
    }
    struct evidence evidence = evidence_of(cache, index, point->group, source.correlation);
    forecast_await(expected->forecast, &evidence);
    return true;
}

static void update_gains(struct cell_gains *expected, const struct evidence_cache *cache) {
    const struct ledger *ledger = cache->ledger;
    float first =
        FIRST_BOLDNESS * powf(fminf((float)ledger->cell_count, LARGEST_CROWD), CROWD_POWER);
    float left = 1 - (float)ledger->spent / (float)ledger->budget;
    float boldness = LAST_BOLDNESS + (first - LAST_BOLDNESS) * fminf(left / LAST_PART, 1);
    for (size_t i = 0; i < cache->candidates->count; i++) {
        expected->gains[i] = expected->discoveries[i] = 0;
        if (!expected->allowed[i])
            continue;
        float goal =
            expected->reach + MARGIN - expected->allowances[i] * fminf(left / LAST_PART, 1);
        expected->gains[i] =
            expected->weight * forecast_excess(expected->forecast, i, expected->bar + MARGIN,
                                               TRANSPLANT_BOLDNESS + LAG_BOLDNESS * expected->lag);
        expected->discoveries[i] =
            expected->weight * forecast_excess(expected->forecast, i, goal, boldness);
    }
}

static void find_reach(struct cell_gains *expected, const struct evidence_cache *cache) {
    const struct ledger *ledger = cache->ledger;
    expected->reach = expected->bar;
    for (size_t i = 0; i < cache->candidates->count; i++) {
        uint64_t config = cache->candidates->configs[i];
        expected->allowed[i] = ledger_allows(ledger, expected->cell, config);
        if (expected->allowed[i] && ledger_has_settled(ledger, config) &&
            ledger_is_fresh(ledger, config, ledger->cells[expected->cell].group))
            expected->reach = fmaxf(expected->reach, forecast_mean(expected->forecast, i));
    }
}

void cell_gains_fit(struct cell_gains *expected, const struct scores *scores,
                    struct evidence_cache *cache) {
    const struct ledger *ledger = scores->ledger;
    const struct ledger_cell *cell = &ledger->cells[expected->cell];
    expected->lag = ledger_lag(ledger, expected->cell);
    expected->weight *= 1 + LAG_WEIGHT * expected->lag;
    expected->bar = 0;
    if (cell->leader == LEDGER_NONE) {
        expected->weight *= powf(PERSISTENCE, (float)cell->failures);
        expected->bar = EMPTY_BAR;
    }
    expected->source_count = scores_sources(scores, expected->cell, expected->sources);
    forecast_reset(expected->forecast, cache->similarity, cache->candidates->count, PRIOR_LEVEL);
    tell_scores(expected, scores, cache, &(struct source){expected->cell, 1, 1}, SCORES_MAX_POINTS);
    for (size_t i = 0; i < expected->source_count; i++)
        tell_scores(expected, scores, cache, &expected->sources[i], SOURCE_RESULTS / (i + 1));
    niches_allowances(scores, expected->cell, cache->candidates, expected->allowances);
    find_reach(expected, cache);
    for (size_t i = 0; i < ledger->point_count; i++)
        if (!ledger->points[i].settled)
            await_point(expected, cache, i);
    update_gains(expected, cache);
}

void cell_gains_await(struct cell_gains *expected, struct evidence_cache *cache, size_t point) {
    if (await_point(expected, cache, point))
        update_gains(expected, cache);
}
