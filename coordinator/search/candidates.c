#include "coordinator/search/candidates.h"

#include "coordinator/search/shuffle.h"

enum {
    SEEN_SLOTS = 4 * CANDIDATES_MAX,
    TRIES_PER_CANDIDATE = 8,
};

struct draw {
    struct candidates *candidates;
    const struct ledger *ledger;
    const struct delegate *delegates;
    size_t delegate_count;
    struct rng *rng;
    uint64_t seen[SEEN_SLOTS]; /* open addressing: 1 + a config, or 0 */
};

static void offer(struct draw *draw, uint64_t config, size_t cell) {
    struct candidates *candidates = draw->candidates;
    struct rng hash = {config};
    uint64_t slot = rng_next(&hash) % SEEN_SLOTS;
    for (; draw->seen[slot]; slot = (slot + 1) % SEEN_SLOTS)
        if (draw->seen[slot] == config + 1)
            return;
    if (candidates->count == CANDIDATES_MAX || !ledger_allows(draw->ledger, cell, config))
        return;
    draw->seen[slot] = config + 1;
    candidates->configs[candidates->count] = config;
    candidates->coordinates[candidates->count++] = coordinates_of(draw->ledger->space, config);
}

static size_t any_delegate(struct draw *draw) {
    return draw->delegates[rng_below(draw->rng, draw->delegate_count)].cell;
}

static bool leader_of(const struct draw *draw, size_t cell, uint64_t *config) {
    size_t leader = draw->ledger->cells[cell].leader;
    if (leader != LEDGER_NONE)
        *config = draw->ledger->points[leader].config;
    return leader != LEDGER_NONE;
}

/* Changes one parameter, and another with each toss of a coin. */
static uint64_t vary(struct draw *draw, uint64_t config) {
    const struct space *space = draw->ledger->space;
    do {
        size_t parameter = rng_below(draw->rng, space->parameter_count);
        size_t value = rng_below(draw->rng, space->parameters[parameter].value_count);
        config = space_with_value(space, config, parameter, value);
    } while (rng_below(draw->rng, 2));
    return config;
}

static void draw_neighbours(struct draw *draw, const uint64_t *promising, size_t promising_count) {
    size_t goal = CANDIDATES_MAX * 3 / 4;
    for (size_t i = 0; i < goal * TRIES_PER_CANDIDATE && draw->candidates->count < goal; i++) {
        size_t cell = any_delegate(draw);
        uint64_t config;
        if (i % 3 == 0 && promising_count)
            offer(draw, vary(draw, promising[rng_below(draw->rng, promising_count)]), cell);
        else if (leader_of(draw, cell, &config))
            offer(draw, vary(draw, config), cell);
    }
}

void candidates_draw(struct candidates *candidates, const struct ledger *ledger,
                     const struct delegate *delegates, size_t delegate_count,
                     const uint64_t *promising, size_t promising_count, struct rng *rng) {
    struct draw draw = {candidates, ledger, delegates, delegate_count, rng};
    struct shuffle order = {ledger->space->size, rng_next(rng)};
    uint64_t config;
    candidates->count = 0;
    if (ledger->space->size <= CANDIDATES_MAX) {
        while (shuffle_next(&order, &config))
            for (size_t i = 0; i < delegate_count; i++)
                offer(&draw, config, delegates[i].cell);
        return;
    }
    for (size_t i = 0; i < delegate_count; i++)
        if (leader_of(&draw, delegates[i].cell, &config))
            offer(&draw, config, delegates[i].cell);
    for (size_t i = 0; i < promising_count; i++)
        offer(&draw, promising[i], any_delegate(&draw));
    draw_neighbours(&draw, promising, promising_count);
    while (candidates->count < CANDIDATES_MAX &&
           order.position < CANDIDATES_MAX * TRIES_PER_CANDIDATE && shuffle_next(&order, &config))
        offer(&draw, config, any_delegate(&draw));
}
