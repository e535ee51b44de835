#include "coordinator/search/choice.h"

#include "coordinator/search/vector.h"

#include <math.h>
#include <string.h>

/* How much a discovery counts for a cell of another group, which it has yet to reach. */
static const float HEARSAY = 0.35F;
/* A transplant is the surer gain, so it is chosen down to this share of a discovery's merit. */
static const float TRANSPLANT_SHARE = 0.12F;
/* A leader's twin looks the safest of all candidates, so a discount alone would not keep it out. */
static const float LEAST_NOVELTY = 0.2F;

enum aim {
    SCOUT,
    TRANSPLANT,
};

/* How much a trial in the group counts for the delegate. */
static float bearing(const struct ledger *ledger, const struct cell_gains *expected, size_t group,
                     enum aim aim) {
    if (ledger->cells[expected->cell].group == group)
        return 1;
    for (size_t i = 0; aim == SCOUT && i < expected->source_count; i++)
        if (ledger->cells[expected->sources[i].cell].group == group)
            return HEARSAY * powf(expected->sources[i].correlation, 1.5F);
    return 0;
}

static void weigh_group(const struct prospects *prospects, size_t group, enum aim aim,
                        struct choice *best, float *merits) {
    const struct ledger *ledger = prospects->ledger;
    const struct candidates *candidates = &prospects->candidates;
    float gains[CANDIDATES_MAX] = {0};
    bool allowed[CANDIDATES_MAX] = {0};
    for (size_t i = 0; i < prospects->expected_count; i++) {
        const struct cell_gains *expected = &prospects->expected[i];
        float share = bearing(ledger, expected, group, aim);
        if (share > 0)
            vector_add(gains, aim == SCOUT ? expected->discoveries : expected->gains, share,
                       vector_padded(candidates->count));
        for (size_t c = 0; ledger->cells[expected->cell].group == group && c < candidates->count;
             c++)
            allowed[c] |= expected->allowed[c];
    }
    for (size_t c = 0; c < candidates->count; c++) {
        float merit = gains[c] / (prospects->costs[c] * (float)ledger->groups[group].binaries);
        if (!allowed[c] || (merit < merits[c] && merit < best->merit))
            continue;
        float novelty = twins_novelty(prospects->twins, candidates->configs[c], group);
        if (novelty < LEAST_NOVELTY || !ledger_is_fresh(ledger, candidates->configs[c], group))
            continue;
        merits[c] = fmaxf(merits[c], merit * novelty);
        if (merit * novelty > best->merit)
            *best = (struct choice){{candidates->configs[c], group}, merit * novelty};
    }
}

static struct choice best_for(const struct prospects *prospects, enum aim aim, float *merits) {
    struct choice best = {.merit = -1};
    for (size_t group = 0; group < prospects->ledger->group_count; group++)
        if (ledger_affords(prospects->ledger, group))
            weigh_group(prospects, group, aim, &best, merits);
    return best;
}

struct choice choice_make(const struct prospects *prospects, double least_gain,
                          float merits[CANDIDATES_MAX]) {
    const struct ledger *ledger = prospects->ledger;
    memset(merits, 0, CANDIDATES_MAX * sizeof *merits);
    struct choice scout = best_for(prospects, SCOUT, merits);
    if (ledger->group_count == 1 || (ledger->spent < ledger->scouting && scout.merit >= least_gain))
        return scout;
    struct choice transplant = best_for(prospects, TRANSPLANT, merits);
    return transplant.merit > fmax(TRANSPLANT_SHARE * scout.merit, least_gain) ? transplant : scout;
}
