#include "coordinator/search/search.h"

#include "common/base/memory.h"
#include "common/base/stats.h"
#include "coordinator/search/ledger.h"
#include "coordinator/search/opening.h"
#include "coordinator/search/shuffle.h"
#include "coordinator/search/surrogate.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum {
    BASE_BUDGET = 144,
    BUDGET_PER_GROUP_BINARY = 16,
    FAMILIAR_BASE_BUDGET = 48,
    FAMILIAR_PER_GROUP_BINARY = 8,
    /* The tries that are kept back for a group with a cell on which nothing has run. */
    COVER_RESERVE = 2,
    /* After this many refusals in a row, a huge space counts as having nothing left. */
    MAX_REFUSALS = 1 << 20,
    RACE_SAMPLES = 3,
    MIN_COMPILES_FOR_LIMIT = 8,
};

/* The expected gain for which a binary is still compiled, as a fraction of the mean cell's time. */
static const double LEAST_GAIN = 3e-4;
/* A first sample this far behind the leader is not noise. */
static const double CUTOFF_RATIO = 1.2;
/* How much slower than every leader of a larger batch a config must be to be abandoned. */
static const double ABANDON_RATIO = 5;
/* On familiar ground the ratio starts here, and grows with the batches that would be skipped. */
static const double KEEN_ABANDON_RATIO = 1.25, KEEN_ABANDON_POWER = 0.4;
static const double SCOUTING_SHARE = 0.6, TRANSPLANTS_A_GROUP = 1.3;
static const double COMPILE_LIMIT_RATIO = 8;
static const double MIN_COMPILE_LIMIT_SECONDS = 5;

struct search {
    struct ledger ledger;
    enum search_strategy strategy;
    bool budget_given, familiar;
    struct opening *opening;
    struct surrogate *surrogate; /* NULL for the baselines */
    struct shuffle *orders;      /* by group */
    bool idle;                   /* nothing to propose until something is settled */
};

static size_t binaries_a_config(const struct ledger *ledger) {
    size_t binaries = 0;
    for (size_t i = 0; i < ledger->group_count; i++)
        binaries += ledger->groups[i].binaries;
    return binaries;
}

static size_t default_budget(const struct search *search) {
    size_t each = binaries_a_config(&search->ledger);
    return search->familiar ? FAMILIAR_BASE_BUDGET + FAMILIAR_PER_GROUP_BINARY * each
                            : BASE_BUDGET + BUDGET_PER_GROUP_BINARY * each;
}

static size_t scouting_budget(const struct ledger *ledger) {
    return (size_t)fmax(SCOUTING_SHARE * (double)ledger->budget -
                            TRANSPLANTS_A_GROUP * (double)binaries_a_config(ledger),
                        1);
}

struct search *search_new(const struct search_setup *setup) {
    struct search *search = xcalloc(1, sizeof *search);
    ledger_init(&search->ledger, setup);
    search->strategy = setup->strategy;
    search->familiar = setup->familiar && setup->strategy == SEARCH_MODEL;
    if (!setup->budget)
        search->ledger.budget =
            setup->strategy == SEARCH_EXHAUSTIVE ? SIZE_MAX : default_budget(search);
    if (setup->strategy == SEARCH_MODEL && !setup->may_be_cut_short)
        search->ledger.scouting = scouting_budget(&search->ledger);
    search->budget_given = setup->budget != 0;
    search->opening = opening_new(&search->ledger, setup->seed);
    if (setup->strategy == SEARCH_MODEL && setup->cell_count)
        search->surrogate = surrogate_new(&search->ledger, setup->seed);
    search->orders = xcalloc(setup->group_count, sizeof *search->orders);
    for (size_t i = 0; i < setup->group_count; i++)
        if (search->ledger.groups[i].cell_count)
            search->orders[i] = (struct shuffle){setup->space->size, setup->seed};
    return search;
}

void search_free(struct search *search) {
    if (!search)
        return;
    surrogate_free(search->surrogate);
    opening_free(search->opening);
    ledger_release(&search->ledger);
    free(search->orders);
    free(search);
}

void search_hint(struct search *search, size_t cell, uint64_t config) {
    assert(cell < search->ledger.cell_count && config < search->ledger.space->size);
    if (search->surrogate)
        opening_hint(search->opening, cell, config);
    search->idle = false;
}

static bool next_in_order(struct search *search, size_t group, uint64_t *config) {
    struct shuffle *order = &search->orders[group];
    for (size_t i = 0; i < MAX_REFUSALS && shuffle_next(order, config); i++)
        if (ledger_is_fresh(&search->ledger, *config, group) &&
            ledger_group_allows(&search->ledger, group, *config))
            return true;
    order->position = order->size;
    return false;
}

/* The groups take turns at walking one shuffled order of the space. */
static bool propose_in_order(struct search *search, struct search_proposal *proposal) {
    const struct ledger *ledger = &search->ledger;
    for (;;) {
        size_t turn = LEDGER_NONE;
        for (size_t i = 0; i < ledger->group_count; i++)
            if (search->orders[i].position < search->orders[i].size && ledger_affords(ledger, i) &&
                (turn == LEDGER_NONE ||
                 ledger->groups[i].point_count < ledger->groups[turn].point_count))
                turn = i;
        if (turn == LEDGER_NONE)
            return false;
        proposal->group = turn;
        if (next_in_order(search, turn, &proposal->config))
            return true;
    }
}

static bool has_room(const struct ledger *ledger) {
    size_t dearest = 0;
    for (size_t i = 0; i < ledger->group_count; i++)
        if (ledger_affords(ledger, i) && ledger->groups[i].binaries > dearest)
            dearest = ledger->groups[i].binaries;
    return dearest && (!ledger->unsettled || ledger->unsettled + dearest <= ledger->budget / 4);
}

/* The forecasts may not end a young search, nor one whose user asked for a little more than usual.
 */
static double least_gain(const struct search *search) {
    size_t usual = default_budget(search);
    return search->ledger.spent < (search->budget_given ? 2 * usual : usual / 3) ? 0 : LEAST_GAIN;
}

/* The cells that have no result can wait for the best configs, while there is budget to reach them.
 */
static bool may_defer_cover(const struct search *search) {
    const struct ledger *ledger = &search->ledger;
    size_t needed = 0;
    for (size_t i = 0; i < ledger->group_count; i++) {
        bool bare = false;
        for (size_t k = 0; k < ledger->groups[i].cell_count && !bare; k++)
            bare = ledger->cells[ledger->groups[i].cells[k]].leader == LEDGER_NONE;
        needed += bare * COVER_RESERVE * ledger->groups[i].binaries;
    }
    return ledger->scouting && ledger->point_count && ledger->spent + needed < ledger->budget;
}

static bool choose(struct search *search, struct search_proposal *proposal) {
    if ((!may_defer_cover(search) && opening_cover(search->opening, proposal)) ||
        opening_follow_hint(search->opening, proposal))
        return true;
    enum surrogate_verdict verdict =
        search->surrogate ? surrogate_propose(search->surrogate, least_gain(search), proposal)
                          : SURROGATE_NO_CANDIDATES;
    return verdict == SURROGATE_PROPOSED || opening_cover(search->opening, proposal) ||
           (verdict == SURROGATE_NO_CANDIDATES && propose_in_order(search, proposal));
}

enum search_step search_propose(struct search *search, struct search_proposal *proposal) {
    struct ledger *ledger = &search->ledger;
    search->idle = search->idle || !has_room(ledger) || !choose(search, proposal);
    if (search->idle)
        return ledger->unsettled ? SEARCH_WAITING : SEARCH_FINISHED;
    ledger_add(ledger, proposal->config, proposal->group);
    return SEARCH_PROPOSED;
}

/* A config for large batches may be several times slower than the leader on a small one, so the
 * yardstick is how the leaders of the larger batches do on this cell. */
static double abandon_us(const struct search *search, size_t cell) {
    const struct ledger *ledger = &search->ledger;
    double growth = 1;
    double slowest_leader_us = ledger->cells[cell].best_us;
    for (size_t i = ledger->cells[cell].larger; i != LEDGER_NONE; i = ledger->cells[i].larger) {
        if (ledger->cells[i].leader == LEDGER_NONE)
            return 0;
        slowest_leader_us =
            fmax(slowest_leader_us, ledger_time_us(ledger, ledger->cells[i].leader, cell));
        growth = (double)ledger->cells[i].batch / (double)ledger->cells[cell].batch;
    }
    double keen =
        search->familiar ? KEEN_ABANDON_RATIO * pow(growth, KEEN_ABANDON_POWER) : INFINITY;
    return fmin(ABANDON_RATIO, keen) * slowest_leader_us;
}

struct search_race search_race(const struct search *search, size_t cell) {
    const struct ledger *ledger = &search->ledger;
    assert(cell < ledger->cell_count);
    struct search_race race = {.samples = RACE_SAMPLES,
                               .cutoff_us = CUTOFF_RATIO * ledger->cells[cell].best_us};
    if (search->strategy != SEARCH_EXHAUSTIVE && ledger->cells[cell].leader != LEDGER_NONE)
        race.abandon_us = abandon_us(search, cell);
    return race;
}

void search_observe(struct search *search, const struct search_trial *trial) {
    struct ledger *ledger = &search->ledger;
    assert(trial->cell < ledger->cell_count && trial->config < ledger->space->size);
    size_t group = ledger->cells[trial->cell].group;
    size_t point = ledger_find(ledger, trial->config, group);
    if (point == LEDGER_NONE) {
        point = ledger_add(ledger, trial->config, group);
        ledger_settle(ledger, point);
        search->idle = false;
    }
    ledger_record(ledger, point, trial);
}

void search_settle(struct search *search, const struct search_proposal *proposal) {
    size_t point = ledger_find(&search->ledger, proposal->config, proposal->group);
    if (point != LEDGER_NONE)
        ledger_settle(&search->ledger, point);
    search->idle = false;
}

static bool has_twin_among(const struct ledger *ledger, size_t point, size_t cell,
                           const uint64_t *configs, size_t count) {
    size_t column = ledger->cells[cell].column;
    uint32_t program = ledger->points[point].results[column].program;
    for (size_t i = 0; program && i < count; i++) {
        size_t other = ledger_find(ledger, configs[i], ledger->cells[cell].group);
        if (ledger->points[other].results[column].program == program)
            return true;
    }
    return false;
}

size_t search_finalists(const struct search *search, size_t cell, uint64_t *configs, size_t most) {
    const struct ledger *ledger = &search->ledger;
    const struct ledger_group *group = &ledger->groups[ledger->cells[cell].group];
    double *times = xcalloc(most, sizeof *times);
    size_t count = 0;
    for (size_t i = 0; i < group->point_count && most; i++) {
        double time_us = ledger_time_us(ledger, group->points[i], cell);
        if (time_us == 0 || (count == most && time_us >= times[most - 1]) ||
            has_twin_among(ledger, group->points[i], cell, configs, count))
            continue;
        size_t rank = count < most ? count++ : most - 1;
        for (; rank > 0 && times[rank - 1] > time_us; rank--) {
            times[rank] = times[rank - 1];
            configs[rank] = configs[rank - 1];
        }
        times[rank] = time_us;
        configs[rank] = ledger->points[group->points[i]].config;
    }
    free(times);
    return count;
}

double search_time_us(const struct search *search, size_t cell, uint64_t config) {
    const struct ledger *ledger = &search->ledger;
    return ledger_time_us(ledger, ledger_find(ledger, config, ledger->cells[cell].group), cell);
}

double search_best_us(const struct search *search, size_t cell) {
    return search->ledger.cells[cell].best_us;
}

size_t search_binaries_spent(const struct search *search) {
    return search->ledger.spent;
}

size_t search_most_binaries(const struct search *search) {
    const struct ledger *ledger = &search->ledger;
    double whole = (double)ledger->space->size * (double)binaries_a_config(ledger);
    return (size_t)fmin(fmin(whole, (double)ledger->budget), 0x1p53);
}

size_t search_budget(const struct search *search) {
    return search->ledger.budget == SIZE_MAX ? search_most_binaries(search) : search->ledger.budget;
}

double search_trials_left(const struct search *search) {
    const struct ledger *ledger = &search->ledger;
    /* Scouts go to the group with the most cells. Transplants favour the larger groups. */
    double most = 0, weighted = 0, weights = 0;
    for (const struct ledger_group *at = ledger->groups; at < ledger->groups + ledger->group_count;
         at++) {
        double each = (double)at->cell_count / at->binaries;
        most = fmax(most, each);
        weighted += each * sqrt((double)at->cell_count);
        weights += sqrt((double)at->cell_count);
    }
    double left = fmax((double)search_most_binaries(search) - (double)ledger->spent, 0);
    double scouts = fmin(fmax((double)ledger->scouting - (double)ledger->spent, 0), left);
    return scouts * most + (left - scouts) * weighted / fmax(weights, 1);
}

double search_compile_limit_seconds(const struct search *search) {
    const struct ledger *ledger = &search->ledger;
    if (search->strategy == SEARCH_EXHAUSTIVE)
        return 0;
    double *seconds = xcalloc(ledger->point_count, sizeof *seconds);
    size_t count = 0;
    for (size_t i = 0; i < ledger->point_count; i++)
        if (ledger->points[i].compile_seconds > 0)
            seconds[count++] = ledger->points[i].compile_seconds;
    double limit = 0;
    if (count >= MIN_COMPILES_FOR_LIMIT) {
        limit = fmax(MIN_COMPILE_LIMIT_SECONDS, COMPILE_LIMIT_RATIO * stats_median(seconds, count));
        /* Never rule out the neighbours of a leader that is slow to compile. */
        for (size_t i = 0; i < ledger->cell_count; i++)
            if (ledger->cells[i].leader != LEDGER_NONE)
                limit = fmax(limit, 2 * ledger->points[ledger->cells[i].leader].compile_seconds);
    }
    free(seconds);
    return limit;
}
