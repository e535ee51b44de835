#include "coordinator/search/opening.h"

#include "common/base/memory.h"
#include "coordinator/search/shuffle.h"

#include <stdlib.h>

enum {
    MAX_COVER_ATTEMPTS = 3, /* then a cell on which everything fails is left to the strategy */
    COVER_CHOICES = 16,
    MAX_HINTS_PER_CELL = 16,
    /* Calls of `allowed` that finding a config may take, shared out among the cells. */
    COVER_CALLS = 1 << 23,
};

struct hint {
    struct search_proposal proposal;
    double weight;
};

struct opening {
    const struct ledger *ledger;
    uint64_t seed;
    uint8_t *attempts, *hint_counts; /* by cell */
    struct hint *hints;
    size_t hint_count;
};

struct opening *opening_new(const struct ledger *ledger, uint64_t seed) {
    struct opening *opening = xcalloc(1, sizeof *opening);
    *opening = (struct opening){ledger, seed, xcalloc(ledger->cell_count, 1),
                                xcalloc(ledger->cell_count, 1)};
    return opening;
}

void opening_free(struct opening *opening) {
    if (!opening)
        return;
    free(opening->attempts);
    free(opening->hint_counts);
    free(opening->hints);
    free(opening);
}

void opening_hint(struct opening *opening, size_t cell, uint64_t config) {
    if (opening->hint_counts[cell] == MAX_HINTS_PER_CELL ||
        !ledger_allows(opening->ledger, cell, config))
        return;
    struct search_proposal proposal = {config, opening->ledger->cells[cell].group};
    size_t i = 0;
    while (i < opening->hint_count && (opening->hints[i].proposal.config != config ||
                                       opening->hints[i].proposal.group != proposal.group))
        i++;
    if (i == opening->hint_count)
        ARRAY_APPEND(opening->hints, opening->hint_count)->proposal = proposal;
    double rank = ++opening->hint_counts[cell];
    opening->hints[i].weight += 1 / (rank * rank);
}

/* The weightiest untried hint that suits the cell. With LEDGER_NONE, the weightiest of any cell
 * that no group has taken: the model decides where else a config is worth a binary. */
static const struct hint *best_hint(const struct opening *opening, size_t cell) {
    const struct ledger *ledger = opening->ledger;
    const struct hint *best = NULL;
    for (size_t i = 0; i < opening->hint_count; i++) {
        const struct hint *hint = &opening->hints[i];
        size_t group = hint->proposal.group;
        if ((!best || hint->weight > best->weight) && ledger_affords(ledger, group) &&
            ledger_is_fresh(ledger, hint->proposal.config, group) &&
            (cell == LEDGER_NONE ? !ledger_is_taken(ledger, hint->proposal.config)
                                 : (group == ledger->cells[cell].group &&
                                    ledger_allows(ledger, cell, hint->proposal.config))))
            best = hint;
    }
    return best;
}

static bool is_bare(const struct ledger *ledger, size_t cell) {
    if (ledger->cells[cell].leader != LEDGER_NONE)
        return false;
    const struct ledger_group *group = &ledger->groups[ledger->cells[cell].group];
    for (size_t i = 0; i < group->point_count; i++) {
        const struct point *point = &ledger->points[group->points[i]];
        if (!point->settled && ledger_allows(ledger, cell, point->config))
            return false;
    }
    return true;
}

struct cover {
    size_t cell;
    size_t *bare; /* the bare cells of its group */
    size_t bare_count;
    uint64_t config;
    size_t covered, choices;
};

/* Returns whether it is worth looking further. */
static bool consider(const struct ledger *ledger, struct cover *cover, uint64_t config) {
    if (!ledger_allows(ledger, cover->cell, config) ||
        !ledger_is_fresh(ledger, config, ledger->cells[cover->cell].group))
        return true;
    size_t covered = 0;
    for (size_t i = 0; i < cover->bare_count; i++)
        covered += ledger_allows(ledger, cover->bare[i], config);
    if (covered > cover->covered) {
        cover->covered = covered;
        cover->config = config;
    }
    return covered < cover->bare_count && ++cover->choices < COVER_CHOICES;
}

/* A config for the cell that suits as many other bare cells as it can: a hint, another cell's
 * leader, or else a random one. */
static bool cover_cell(const struct opening *opening, size_t cell, uint64_t *config) {
    const struct ledger *ledger = opening->ledger;
    const struct ledger_group *group = &ledger->groups[ledger->cells[cell].group];
    struct cover cover = {.cell = cell};
    for (size_t i = 0; i < group->cell_count; i++)
        if (is_bare(ledger, group->cells[i]))
            *ARRAY_APPEND(cover.bare, cover.bare_count) = group->cells[i];
    const struct hint *hint = best_hint(opening, cell);
    bool more = !hint || consider(ledger, &cover, hint->proposal.config);
    for (size_t i = 1; more && i < ledger->cell_count; i++) {
        size_t leader = ledger->cells[(cell + ledger->cell_count - i) % ledger->cell_count].leader;
        more = leader == LEDGER_NONE || consider(ledger, &cover, ledger->points[leader].config);
    }
    struct shuffle order = {ledger->space->size, opening->seed + ledger->point_count};
    while (more && order.position < COVER_CALLS / ledger->cell_count &&
           shuffle_next(&order, config))
        more = consider(ledger, &cover, *config);
    free(cover.bare);
    *config = cover.config;
    return cover.covered > 0;
}

/* From the group with the fewest points and then the most cells, in case the budget runs out. */
static size_t next_bare_cell(const struct opening *opening) {
    const struct ledger *ledger = opening->ledger;
    const struct ledger_group *best = NULL;
    size_t best_cell = LEDGER_NONE;
    for (size_t i = 0; i < ledger->cell_count; i++) {
        const struct ledger_group *group = &ledger->groups[ledger->cells[i].group];
        if (best &&
            (group->point_count != best->point_count ? group->point_count > best->point_count
                                                     : group->cell_count <= best->cell_count))
            continue;
        if (opening->attempts[i] < MAX_COVER_ATTEMPTS &&
            ledger_affords(ledger, ledger->cells[i].group) && is_bare(ledger, i)) {
            best = group;
            best_cell = i;
        }
    }
    return best_cell;
}

static void count_attempt(struct opening *opening, const struct search_proposal *proposal) {
    const struct ledger *ledger = opening->ledger;
    const struct ledger_group *group = &ledger->groups[proposal->group];
    for (size_t i = 0; i < group->cell_count; i++) {
        size_t cell = group->cells[i];
        if (opening->attempts[cell] < MAX_COVER_ATTEMPTS && is_bare(ledger, cell) &&
            ledger_allows(ledger, cell, proposal->config))
            opening->attempts[cell]++;
    }
}

bool opening_cover(struct opening *opening, struct search_proposal *proposal) {
    size_t cell;
    while ((cell = next_bare_cell(opening)) != LEDGER_NONE) {
        proposal->group = opening->ledger->cells[cell].group;
        if (cover_cell(opening, cell, &proposal->config)) {
            count_attempt(opening, proposal);
            return true;
        }
        opening->attempts[cell] = MAX_COVER_ATTEMPTS;
    }
    return false;
}

bool opening_follow_hint(struct opening *opening, struct search_proposal *proposal) {
    const struct ledger *ledger = opening->ledger;
    /* History can mislead, so it gets no more than a third of the budget. */
    const struct hint *hint =
        ledger->spent < ledger->budget / 3 ? best_hint(opening, LEDGER_NONE) : NULL;
    if (hint)
        *proposal = hint->proposal;
    return hint != NULL;
}
