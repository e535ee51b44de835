#include "coordinator/search/model.h"

#include "common/memory.h"
#include "coordinator/search/candidates.h"
#include "coordinator/search/forecast.h"
#include "coordinator/search/vector.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PROMISING = 96,
    MAX_COST_POINTS = 160,
};

/* What is expected of each candidate on one delegate cell. */
struct outlook {
    size_t cell;
    float weight;
    float bar; /* the score to beat */
    struct source sources[SCORES_MAX_SOURCES];
    size_t source_count;
    struct forecast *forecast;
    bool allowed[CANDIDATES_MAX];
    float gains[CANDIDATES_MAX];
};

struct point_view {
    struct coordinates coordinates;
    float *similarities; /* to the candidates; NULL until needed */
};

struct model {
    const struct ledger *ledger;
    struct rng rng;
    struct similarity *similarity;
    struct candidates candidates;
    float chances[CANDIDATES_MAX]; /* of running at all */
    float costs[CANDIDATES_MAX];   /* 1 for a typical compile */
    float merits[CANDIDATES_MAX];  /* gain for cost, in the best group */
    struct outlook *outlooks;
    size_t outlook_count, outlook_capacity;
    struct forecast *scratch;
    struct point_view *views; /* of the points that the outlooks know of */
    size_t view_count;
    bool fitted;
    size_t fitted_points, fitted_settled;
};

struct model *model_new(const struct ledger *ledger, uint64_t seed) {
    struct model *model = xcalloc(1, sizeof *model);
    model->ledger = ledger;
    model->rng = (struct rng){seed};
    model->similarity = similarity_new(ledger->space, &model->rng);
    model->scratch = forecast_new();
    return model;
}

static void forget_views(struct model *model) {
    for (size_t i = 0; i < model->view_count; i++) {
        free(model->views[i].similarities);
        model->views[i].similarities = NULL;
    }
}

void model_free(struct model *model) {
    if (!model)
        return;
    forget_views(model);
    for (size_t i = 0; i < model->outlook_capacity; i++)
        forecast_free(model->outlooks[i].forecast);
    forecast_free(model->scratch);
    similarity_free(model->similarity);
    free(model->outlooks);
    free(model->views);
    free(model);
}

static float warp(float score) {
    return 1 + (powf(fmaxf(score, 0.2F), 0.5F) - 1) / 0.5F;
}

static size_t add_view(struct model *model) {
    uint64_t config = model->ledger->points[model->view_count].config;
    ARRAY_APPEND(model->views, model->view_count)->coordinates =
        coordinates_of(model->ledger->space, config);
    return model->view_count - 1;
}

static struct evidence evidence_of(struct model *model, size_t point, size_t source,
                                   float correlation) {
    struct point_view *view = &model->views[point];
    if (!view->similarities) {
        view->similarities = xcalloc(CANDIDATES_MAX, sizeof(float));
        similarity_compare(model->similarity, &view->coordinates, model->candidates.coordinates,
                           model->candidates.count, view->similarities);
    }
    return (struct evidence){&view->coordinates, view->similarities, source, correlation};
}

/* The group's delegates on the configs that ran; a gap is filled with the config's mean score. */
static struct lesson make_lesson(const struct model *model, const struct scores *scores,
                                 size_t group) {
    const struct score_table *table = &scores->tables[group];
    const float **rows = xcalloc(model->outlook_count, sizeof *rows);
    struct lesson lesson = {.configs = xcalloc(table->point_count, sizeof *lesson.configs)};
    for (size_t i = 0; i < model->outlook_count; i++) {
        const struct ledger_cell *cell = &model->ledger->cells[model->outlooks[i].cell];
        if (cell->group == group && cell->leader != LEDGER_NONE)
            rows[lesson.cell_count++] = scores_of(scores, model->outlooks[i].cell);
    }
    float means[SCORES_MAX_POINTS];
    size_t places[SCORES_MAX_POINTS];
    for (size_t i = 0; i < table->point_count; i++) {
        float sum = 0, known = 0;
        for (size_t c = 0; c < lesson.cell_count; c++)
            if (!isnan(rows[c][i])) {
                sum += rows[c][i];
                known++;
            }
        if (known == 0)
            continue;
        means[lesson.config_count] = sum / known;
        places[lesson.config_count] = i;
        lesson.configs[lesson.config_count++] = model->views[table->points[i]].coordinates;
    }
    lesson.scores = xcalloc(lesson.cell_count * lesson.config_count, sizeof *lesson.scores);
    for (size_t c = 0; c < lesson.cell_count; c++)
        for (size_t i = 0; i < lesson.config_count; i++)
            lesson.scores[c * lesson.config_count + i] =
                warp(isnan(rows[c][places[i]]) ? means[i] : rows[c][places[i]]);
    free(rows);
    return lesson;
}

static void learn(struct model *model, const struct scores *scores) {
    size_t count = model->ledger->group_count;
    struct lesson *lessons = xcalloc(count, sizeof *lessons);
    for (size_t i = 0; i < count; i++)
        lessons[i] = make_lesson(model, scores, i);
    similarity_learn(model->similarity, lessons, count, 8);
    for (size_t i = 0; i < count; i++) {
        free(lessons[i].configs);
        free(lessons[i].scores);
    }
    free(lessons);
}

/* The share of a point's trials that failed; a spill counts as a warning. NAN without trials. */
static float trouble_of(const struct ledger *ledger, const struct point *point) {
    float failed = 0, run = 0;
    for (size_t i = 0; i < ledger->groups[point->group].cell_count; i++) {
        failed += point->results[i].outcome == OUTCOME_FAILED;
        run += point->results[i].outcome != OUTCOME_UNKNOWN;
    }
    if (run == 0)
        return NAN;
    return point->wrong ? 1 : fmaxf(failed / run, point->spilled ? 0.2F : 0);
}

static float log_compile_of(const struct ledger *ledger, const struct point *point) {
    (void)ledger;
    if (point->compile_seconds <= 0)
        return NAN;
    return logf((float)point->compile_seconds * (point->compile_timed_out ? 2 : 1) + 0.01F);
}

/* Forecasts a property of configs into `model->scratch`, and gives its mean over the points. */
static float forecast_property(struct model *model,
                               float (*property)(const struct ledger *, const struct point *)) {
    const struct ledger *ledger = model->ledger;
    float *values = xcalloc(ledger->point_count, sizeof *values), sum = 0, known = 0;
    bool *kept = xcalloc(ledger->point_count, sizeof *kept);
    for (size_t i = 0; i < ledger->point_count; i++) {
        values[i] = property(ledger, &ledger->points[i]);
        if (!isnan(values[i])) {
            sum += values[i];
            known++;
        }
    }
    float mean = known > 0 ? sum / known : 0;
    scores_thin(values, ledger->point_count, MAX_COST_POINTS, kept);
    forecast_reset(model->scratch, model->similarity, model->candidates.count, mean);
    for (size_t i = 0; i < ledger->point_count; i++)
        if (kept[i]) {
            /* Each point is its own source, which allows for jumps and for noise. */
            struct evidence evidence = evidence_of(model, i, i, 0.98F);
            forecast_tell(model->scratch, &evidence, values[i]);
        }
    free(values);
    free(kept);
    return mean;
}

static void forecast_costs(struct model *model) {
    forecast_property(model, trouble_of);
    for (size_t i = 0; i < model->candidates.count; i++) {
        float chance = fminf(fmaxf(1 - forecast_mean(model->scratch, i), 0.05F), 1);
        model->chances[i] = chance * chance;
    }
    /* Measuring and the place in the budget cost the same for every config. */
    float typical = forecast_property(model, log_compile_of);
    for (size_t i = 0; i < model->candidates.count; i++)
        model->costs[i] = 1 - 0.3F + 0.3F * expf(forecast_mean(model->scratch, i) - typical);
}

static void tell_scores(struct model *model, const struct scores *scores, struct outlook *outlook,
                        const struct source *source, size_t most) {
    size_t group = model->ledger->cells[source->cell].group;
    const struct score_table *table = &scores->tables[group];
    const float *values = scores_of(scores, source->cell);
    bool kept[SCORES_MAX_POINTS];
    scores_thin(values, table->point_count, most, kept);
    for (size_t i = 0; i < table->point_count; i++)
        if (kept[i]) {
            struct evidence evidence =
                evidence_of(model, table->points[i], group, source->correlation);
            forecast_tell(outlook->forecast, &evidence, warp(source->scale * values[i]));
        }
}

/* Returns whether the point bears on the outlook. */
static bool await_point(struct model *model, struct outlook *outlook, size_t index) {
    const struct ledger *ledger = model->ledger;
    const struct point *point = &ledger->points[index];
    struct source source = {outlook->cell, 1, 1};
    for (size_t i = 0; i < outlook->source_count; i++)
        if (ledger->cells[outlook->sources[i].cell].group == point->group)
            source = outlook->sources[i];
    if (ledger->cells[source.cell].group != point->group ||
        !ledger_allows(ledger, source.cell, point->config))
        return false;
    /* The bar rises by what the point is expected to gain, so that no gain is counted twice. */
    for (size_t i = 0; i < model->candidates.count; i++)
        if (model->candidates.configs[i] == point->config && source.cell == outlook->cell)
            outlook->bar += fmaxf(1 * forecast_excess(outlook->forecast, i, outlook->bar, 1),
                                  forecast_mean(outlook->forecast, i) - outlook->bar);
    struct evidence evidence = evidence_of(model, index, point->group, source.correlation);
    forecast_await(outlook->forecast, &evidence);
    return true;
}

static float boldness(const struct ledger *ledger) {
    float left = 1 - (float)ledger->spent / (float)ledger->budget;
    return 1 + (2 - 1) * fminf(left * 2, 1);
}

static void update_gains(const struct model *model, struct outlook *outlook) {
    for (size_t i = 0; i < model->candidates.count; i++)
        outlook->gains[i] =
            outlook->allowed[i]
                ? outlook->weight * forecast_excess(outlook->forecast, i, outlook->bar + 0,
                                                    boldness(model->ledger))
                : 0;
}

static void fit_outlook(struct model *model, const struct scores *scores, struct outlook *outlook) {
    const struct ledger *ledger = model->ledger;
    const struct ledger_cell *cell = &ledger->cells[outlook->cell];
    outlook->bar = 1;
    if (cell->leader == LEDGER_NONE) {
        /* Hope fades for a cell on which everything fails. */
        outlook->weight *= powf(0.8F, (float)cell->failures);
        outlook->bar = 0.5F;
    }
    outlook->source_count = scores_sources(scores, outlook->cell, outlook->sources);
    forecast_reset(outlook->forecast, model->similarity, model->candidates.count, 0.4F);
    tell_scores(model, scores, outlook, &(struct source){outlook->cell, 1, 1}, SCORES_MAX_POINTS);
    for (size_t i = 0; i < outlook->source_count; i++)
        tell_scores(model, scores, outlook, &outlook->sources[i], (size_t)64 / (i + 1));
    for (size_t i = 0; i < ledger->point_count; i++)
        if (!ledger->points[i].settled)
            await_point(model, outlook, i);
    for (size_t i = 0; i < model->candidates.count; i++)
        outlook->allowed[i] = ledger_allows(ledger, outlook->cell, model->candidates.configs[i]);
    update_gains(model, outlook);
}

static void draw_candidates(struct model *model, const struct delegate *delegates, size_t count) {
    struct candidates *candidates = &model->candidates;
    uint64_t promising[CANDIDATES_MAX];
    bool kept[CANDIDATES_MAX];
    size_t promising_count = 0;
    scores_thin(model->merits, candidates->count, MAX_PROMISING, kept);
    for (size_t i = 0; i < candidates->count; i++)
        if (kept[i])
            promising[promising_count++] = candidates->configs[i];
    /* Candidates in flight stay, because the outlooks need their forecasts. */
    for (size_t i = 0; i < model->ledger->point_count && promising_count < 2 * MAX_PROMISING; i++)
        if (!model->ledger->points[i].settled)
            promising[promising_count++] = model->ledger->points[i].config;
    candidates_draw(candidates, model->ledger, delegates, count, promising, promising_count,
                    &model->rng);
}

static void fit(struct model *model) {
    const struct ledger *ledger = model->ledger;
    forget_views(model);
    while (model->view_count < ledger->point_count)
        add_view(model);
    struct scores scores;
    scores_init(&scores, ledger);
    struct delegate *delegates = scores_delegates(&scores, 32, &model->outlook_count);
    while (model->outlook_capacity < model->outlook_count)
        ARRAY_APPEND(model->outlooks, model->outlook_capacity)->forecast = forecast_new();
    for (size_t i = 0; i < model->outlook_count; i++) {
        model->outlooks[i].cell = delegates[i].cell;
        model->outlooks[i].weight = (float)delegates[i].represented / (float)ledger->cell_count;
    }
    learn(model, &scores);
    draw_candidates(model, delegates, model->outlook_count);
    forecast_costs(model);
    for (size_t i = 0; i < model->outlook_count; i++)
        fit_outlook(model, &scores, &model->outlooks[i]);
    free(delegates);
    scores_release(&scores);
    model->fitted = true;
    model->fitted_points = ledger->point_count;
    model->fitted_settled = ledger->settled_count;
}

static void await_new_points(struct model *model) {
    while (model->view_count < model->ledger->point_count) {
        size_t point = add_view(model);
        for (size_t i = 0; i < model->outlook_count; i++)
            if (await_point(model, &model->outlooks[i], point))
                update_gains(model, &model->outlooks[i]);
    }
}

static enum model_verdict choose(struct model *model, double least_gain,
                                 struct search_proposal *proposal) {
    const struct ledger *ledger = model->ledger;
    const struct candidates *candidates = &model->candidates;
    float best = -1;
    memset(model->merits, 0, sizeof model->merits);
    for (size_t group = 0; group < ledger->group_count; group++) {
        if (!ledger_affords(ledger, group))
            continue;
        float gains[CANDIDATES_MAX] = {0};
        bool allowed[CANDIDATES_MAX] = {0};
        for (size_t i = 0; i < model->outlook_count; i++) {
            const struct outlook *outlook = &model->outlooks[i];
            if (ledger->cells[outlook->cell].group != group)
                continue;
            vector_add(gains, outlook->gains, 1, vector_padded(candidates->count));
            for (size_t c = 0; c < candidates->count; c++)
                allowed[c] |= outlook->allowed[c];
        }
        for (size_t c = 0; c < candidates->count; c++) {
            float merit = gains[c] * model->chances[c] /
                          (model->costs[c] * (float)ledger->groups[group].binaries);
            if (!allowed[c] || merit < model->merits[c] ||
                !ledger_is_fresh(ledger, candidates->configs[c], group))
                continue;
            model->merits[c] = merit;
            if (merit > best) {
                best = merit;
                *proposal = (struct search_proposal){candidates->configs[c], group};
            }
        }
    }
    if (best < 0)
        return MODEL_NO_CANDIDATES;
    return best >= least_gain ? MODEL_PROPOSED : MODEL_NO_GAIN;
}

enum model_verdict model_propose(struct model *model, double least_gain,
                                 struct search_proposal *proposal) {
    const struct ledger *ledger = model->ledger;
    /* A fit costs as much as dozens of proposals, so it waits for a few percent more results. */
    size_t news = ledger->settled_count - model->fitted_settled;
    if (model->fitted && news <= model->fitted_settled / (size_t)16) {
        await_new_points(model);
        enum model_verdict verdict = choose(model, least_gain, proposal);
        if (verdict == MODEL_PROPOSED || !news || ledger->unsettled)
            return verdict;
    }
    fit(model);
    return choose(model, least_gain, proposal);
}
