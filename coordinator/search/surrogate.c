#include "coordinator/search/surrogate.h"

#include "common/base/memory.h"
#include "coordinator/search/choice.h"
#include "coordinator/search/costs.h"
#include "coordinator/search/roles.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DELEGATES = 44,
    MAX_PROMISING = 96,
    /* Fitting and learning each cost as much as dozens of proposals, so they wait until the
     * results have grown by one part in so many. */
    FIT_PARTS = 16,
    LEARN_PARTS = 12,
};

/* Below 1, which keeps a cell that is like no other from being neglected. */
static const float WEIGHT_POWER = 0.76F;

struct surrogate {
    struct rng rng;
    struct roles roles;
    struct prospects prospects;
    struct evidence_cache cache;
    float merits[CANDIDATES_MAX]; /* gain for cost, in the best group */
    size_t known_points;          /* those that the expected gains allow for */
    size_t fitted_at, learnt_at;  /* counts of settled points */
};

struct surrogate *surrogate_new(const struct ledger *ledger, uint64_t seed) {
    struct surrogate *surrogate = xcalloc(1, sizeof *surrogate);
    surrogate->prospects.ledger = ledger;
    surrogate->rng = (struct rng){seed};
    roles_init(&surrogate->roles, ledger->space);
    surrogate->cache = (struct evidence_cache){ledger, surrogate->roles.similarity,
                                               &surrogate->prospects.candidates};
    return surrogate;
}

void surrogate_free(struct surrogate *surrogate) {
    if (!surrogate)
        return;
    evidence_forget(&surrogate->cache);
    for (size_t i = 0; i < surrogate->prospects.expected_count; i++)
        forecast_free(surrogate->prospects.expected[i].forecast);
    roles_release(&surrogate->roles);
    twins_free(surrogate->prospects.twins);
    free(surrogate->prospects.expected);
    free(surrogate);
}

static bool has_grown(const struct surrogate *surrogate, size_t since, size_t parts) {
    return surrogate->prospects.ledger->settled_count - since > since / parts;
}

static void learn(struct surrogate *surrogate, const struct scores *scores,
                  const struct delegate *delegates) {
    size_t count = surrogate->prospects.ledger->group_count;
    struct score_patterns *by_group = xcalloc(count, sizeof *by_group);
    for (size_t i = 0; i < count; i++)
        score_patterns_init(&by_group[i], scores, i, delegates,
                            surrogate->prospects.expected_count);
    roles_learn(&surrogate->roles, by_group, count, &surrogate->rng);
    free(by_group);
    surrogate->learnt_at = surrogate->prospects.ledger->settled_count;
}

static void draw_candidates(struct surrogate *surrogate, const struct delegate *delegates,
                            size_t count) {
    const struct ledger *ledger = surrogate->prospects.ledger;
    struct candidates *candidates = &surrogate->prospects.candidates;
    uint64_t promising[CANDIDATES_MAX];
    bool kept[CANDIDATES_MAX];
    size_t promising_count = 0;
    scores_thin(surrogate->merits, candidates->count, MAX_PROMISING, kept);
    for (size_t i = 0; i < candidates->count; i++)
        if (kept[i])
            promising[promising_count++] = candidates->configs[i];
    /* Candidates in flight stay, because the expected gains need their forecasts. */
    for (size_t i = 0; i < ledger->point_count && promising_count < 2 * MAX_PROMISING; i++)
        if (!ledger->points[i].settled)
            promising[promising_count++] = ledger->points[i].config;
    candidates_draw(candidates, ledger, delegates, count, promising, promising_count,
                    &surrogate->rng);
}

static void fit(struct surrogate *surrogate) {
    const struct ledger *ledger = surrogate->prospects.ledger;
    struct scores scores;
    scores_init(&scores, ledger);
    size_t count; /* the same each time */
    struct delegate *delegates = scores_delegates(&scores, MAX_DELEGATES, &count);
    while (surrogate->prospects.expected_count < count)
        ARRAY_APPEND(surrogate->prospects.expected, surrogate->prospects.expected_count)->forecast =
            forecast_new();
    if (has_grown(surrogate, surrogate->learnt_at, LEARN_PARTS))
        learn(surrogate, &scores, delegates);
    draw_candidates(surrogate, delegates, count);
    evidence_forget(&surrogate->cache);
    twins_free(surrogate->prospects.twins);
    surrogate->prospects.twins = twins_learn(ledger);
    costs_forecast(ledger, &surrogate->prospects.candidates, surrogate->prospects.costs);
    float mean_share = (float)ledger->cell_count / (float)count;
    for (size_t i = 0; i < count; i++) {
        struct cell_gains *expected = &surrogate->prospects.expected[i];
        expected->cell = delegates[i].cell;
        expected->weight = powf(delegates[i].represented / mean_share, WEIGHT_POWER) / (float)count;
        cell_gains_fit(expected, &scores, &surrogate->cache);
    }
    free(delegates);
    scores_release(&scores);
    surrogate->known_points = ledger->point_count;
    surrogate->fitted_at = ledger->settled_count;
}

static enum surrogate_verdict choose(struct surrogate *surrogate, double least_gain,
                                     struct search_proposal *proposal) {
    struct choice choice = choice_make(&surrogate->prospects, least_gain, surrogate->merits);
    *proposal = choice.proposal;
    if (choice.merit < 0)
        return SURROGATE_NO_CANDIDATES;
    return choice.merit >= least_gain ? SURROGATE_PROPOSED : SURROGATE_NO_GAIN;
}

enum surrogate_verdict surrogate_propose(struct surrogate *surrogate, double least_gain,
                                         struct search_proposal *proposal) {
    const struct ledger *ledger = surrogate->prospects.ledger;
    if (surrogate->prospects.expected && !has_grown(surrogate, surrogate->fitted_at, FIT_PARTS)) {
        for (; surrogate->known_points < ledger->point_count; surrogate->known_points++)
            for (size_t i = 0; i < surrogate->prospects.expected_count; i++)
                cell_gains_await(&surrogate->prospects.expected[i], &surrogate->cache,
                                 surrogate->known_points);
        enum surrogate_verdict verdict = choose(surrogate, least_gain, proposal);
        /* Only a fit that has seen every result may end the search. */
        if (verdict == SURROGATE_PROPOSED || ledger->unsettled ||
            ledger->settled_count == surrogate->fitted_at)
            return verdict;
    }
    fit(surrogate);
    return choose(surrogate, least_gain, proposal);
}
