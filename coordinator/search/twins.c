#include "coordinator/search/twins.h"

#include "common/base/memory.h"

#include <math.h>
#include <stdlib.h>

/* The weight, in pairs, of what is believed before any: that a parameter changes the program, and
 * that each change of its value does as its others do. */
static const float DOUBT = 0.5F;

struct tally {
    float same, different;
};

struct twins {
    const struct ledger *ledger;
    struct tally *changes[SPACE_MAX_PARAMETERS]; /* from each value to each other */
    struct tally totals[SPACE_MAX_PARAMETERS];
};

static struct tally *tally_of(const struct twins *twins, size_t parameter, uint64_t config,
                              size_t value) {
    const struct space *space = twins->ledger->space;
    size_t from = space_value_index(space, config, parameter);
    return &twins->changes[parameter][from * space->parameters[parameter].value_count + value];
}

static struct tally compare(const struct ledger *ledger, const struct point *one,
                            const struct point *other) {
    struct tally tally = {0};
    for (size_t i = 0; i < ledger->groups[one->group].cell_count; i++) {
        uint32_t left = one->results[i].program, right = other->results[i].program;
        if (left && right && left != right)
            return (struct tally){.different = 1};
        tally.same = left && right ? 1 : tally.same;
    }
    return tally;
}

/* The group's point that differs from the config in having this value, or LEDGER_NONE. */
static size_t neighbour(const struct ledger *ledger, uint64_t config, size_t group,
                        size_t parameter, size_t value) {
    uint64_t changed = space_with_value(ledger->space, config, parameter, value);
    return changed == config ? LEDGER_NONE : ledger_find(ledger, changed, group);
}

struct twins *twins_learn(const struct ledger *ledger) {
    const struct space *space = ledger->space;
    struct twins *twins = xcalloc(1, sizeof *twins);
    twins->ledger = ledger;
    bool any = false;
    for (size_t p = 0; p < space->parameter_count; p++) {
        size_t values = space->parameters[p].value_count;
        twins->changes[p] = xcalloc(values * values, sizeof(struct tally));
        for (const struct point *at = ledger->points; at < ledger->points + ledger->point_count;
             at++)
            for (size_t value = 0; value < values; value++) {
                size_t other = neighbour(ledger, at->config, at->group, p, value);
                if (other == LEDGER_NONE)
                    continue;
                struct tally found = compare(ledger, at, &ledger->points[other]);
                struct tally *tally = tally_of(twins, p, at->config, value);
                tally->same += found.same;
                tally->different += found.different;
                twins->totals[p].same += found.same / 2;
                twins->totals[p].different += found.different / 2;
                any |= found.same > 0;
            }
    }
    if (any)
        return twins;
    twins_free(twins);
    return NULL;
}

void twins_free(struct twins *twins) {
    for (size_t i = 0; twins && i < SPACE_MAX_PARAMETERS; i++)
        free(twins->changes[i]);
    free(twins);
}

static float share_different(const struct tally *tally, float believed) {
    return (tally->different + DOUBT * believed) / (tally->same + tally->different + DOUBT);
}

float twins_novelty(const struct twins *twins, uint64_t config, size_t group) {
    float novelty = 1;
    for (size_t p = 0; twins && p < twins->ledger->space->parameter_count; p++) {
        size_t values = twins->totals[p].same ? twins->ledger->space->parameters[p].value_count : 0;
        for (size_t value = 0; value < values; value++)
            if (neighbour(twins->ledger, config, group, p, value) != LEDGER_NONE)
                novelty = fminf(novelty, share_different(tally_of(twins, p, config, value),
                                                         share_different(&twins->totals[p], 1)));
    }
    return novelty;
}
