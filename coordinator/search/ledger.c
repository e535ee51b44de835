#include "coordinator/search/ledger.h"

#include "common/base/memory.h"
#include "common/base/rng.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum {
    FIRST_INDEX_SIZE = 64,
    ANSWERS_PER_CELL = 2048,
    MAX_ANSWERS = 1 << 19,
};

static const double NEAR_FLOOR = 0.03;

static uint64_t scatter(uint64_t value) {
    struct rng rng = {value};
    return rng_next(&rng);
}

static int compare_cells(const void *left, const void *right, void *context) {
    const struct ledger_cell *cells = context;
    size_t i = *(const size_t *)left, j = *(const size_t *)right;
    if (cells[i].problem != cells[j].problem)
        return cells[i].problem < cells[j].problem ? -1 : 1;
    if (cells[i].batch != cells[j].batch)
        return cells[i].batch < cells[j].batch ? -1 : 1;
    return (i > j) - (i < j);
}

static void link_cells(struct ledger *ledger, struct ledger_group *group) {
    if (group->cell_count > 1)
        qsort_r(group->cells, group->cell_count, sizeof *group->cells, compare_cells,
                ledger->cells);
    for (size_t i = 0; i < group->cell_count; i++) {
        struct ledger_cell *cell = &ledger->cells[group->cells[i]];
        cell->column = i;
        if (i > 0 && ledger->cells[group->cells[i - 1]].problem == cell->problem) {
            cell->smaller = group->cells[i - 1];
            ledger->cells[cell->smaller].larger = group->cells[i];
        }
    }
}

void ledger_init(struct ledger *ledger, const struct search_setup *setup) {
    *ledger = (struct ledger){
        .space = setup->space,
        .cells = xcalloc(setup->cell_count, sizeof *ledger->cells),
        .cell_count = setup->cell_count,
        .groups = xcalloc(setup->group_count, sizeof *ledger->groups),
        .group_count = setup->group_count,
        .budget = setup->budget,
        .index = xcalloc(FIRST_INDEX_SIZE, sizeof *ledger->index),
        .index_size = FIRST_INDEX_SIZE,
        .allowed = setup->allowed,
        .context = setup->context,
        .answer_count = ANSWERS_PER_CELL,
    };
    while (ledger->answer_count < MAX_ANSWERS &&
           ledger->answer_count < ANSWERS_PER_CELL * setup->cell_count)
        ledger->answer_count *= 2;
    ledger->answers = xcalloc(ledger->answer_count, sizeof *ledger->answers);

    for (size_t i = 0; i < setup->cell_count; i++) {
        const struct search_cell *cell = &setup->cells[i];
        assert(cell->group < setup->group_count);
        ledger->cells[i] = (struct ledger_cell){.group = cell->group,
                                                .problem = cell->problem,
                                                .batch = cell->batch,
                                                .steps = cell->steps,
                                                .smaller = LEDGER_NONE,
                                                .larger = LEDGER_NONE,
                                                .leader = LEDGER_NONE};
        struct ledger_group *group = &ledger->groups[cell->group];
        *ARRAY_APPEND(group->cells, group->cell_count) = i;
    }
    for (size_t i = 0; i < setup->group_count; i++) {
        ledger->groups[i].binaries = setup->group_binaries[i] ? setup->group_binaries[i] : 1;
        link_cells(ledger, &ledger->groups[i]);
    }
}

void ledger_release(struct ledger *ledger) {
    for (size_t i = 0; i < ledger->point_count; i++)
        free(ledger->points[i].results);
    for (size_t i = 0; i < ledger->group_count; i++) {
        free(ledger->groups[i].cells);
        free(ledger->groups[i].points);
    }
    free(ledger->cells);
    free(ledger->groups);
    free(ledger->points);
    free(ledger->index);
    free(ledger->answers);
}

/* Steps through the points of a config, in any group. `*probe` starts at 0. */
static size_t next_point_of(const struct ledger *ledger, uint64_t config, size_t *probe) {
    uint64_t home = scatter(config);
    for (;;) {
        size_t entry = ledger->index[(home + (*probe)++) & (ledger->index_size - 1)];
        if (!entry)
            return LEDGER_NONE;
        if (ledger->points[entry - 1].config == config)
            return entry - 1;
    }
}

static void index_point(struct ledger *ledger, size_t point) {
    uint64_t slot = scatter(ledger->points[point].config);
    while (ledger->index[slot & (ledger->index_size - 1)])
        slot++;
    ledger->index[slot & (ledger->index_size - 1)] = point + 1;
}

static bool is_wrong(const struct ledger *ledger, uint64_t config) {
    size_t probe = 0;
    size_t point = next_point_of(ledger, config, &probe);
    return point != LEDGER_NONE && ledger->points[point].wrong;
}

size_t ledger_add(struct ledger *ledger, uint64_t config, size_t group_index) {
    struct ledger_group *group = &ledger->groups[group_index];
    if (2 * ledger->point_count >= ledger->index_size) {
        free(ledger->index);
        ledger->index_size *= 2;
        ledger->index = xcalloc(ledger->index_size, sizeof *ledger->index);
        for (size_t i = 0; i < ledger->point_count; i++)
            index_point(ledger, i);
    }
    struct point added = {.config = config,
                          .group = group_index,
                          .wrong = is_wrong(ledger, config),
                          .results = xcalloc(group->cell_count, sizeof *added.results)};
    size_t point = ledger->point_count;
    *ARRAY_APPEND(ledger->points, ledger->point_count) = added;
    *ARRAY_APPEND(group->points, group->point_count) = point;
    index_point(ledger, point);
    ledger->spent += group->binaries;
    ledger->unsettled += group->binaries;
    return point;
}

void ledger_settle(struct ledger *ledger, size_t index) {
    struct point *point = &ledger->points[index];
    if (point->settled)
        return;
    point->settled = true;
    ledger->settled_count++;
    ledger->unsettled -= ledger->groups[point->group].binaries;
}

static void challenge_leader(struct ledger *ledger, size_t point, size_t cell_index) {
    struct ledger_cell *cell = &ledger->cells[cell_index];
    double time_us = ledger_time_us(ledger, point, cell_index);
    if (time_us > 0 && (cell->leader == LEDGER_NONE || time_us < cell->best_us)) {
        cell->leader = point;
        cell->best_us = time_us;
    }
}

static void elect_leader(struct ledger *ledger, size_t cell_index) {
    struct ledger_cell *cell = &ledger->cells[cell_index];
    const struct ledger_group *group = &ledger->groups[cell->group];
    cell->leader = LEDGER_NONE;
    cell->best_us = 0;
    for (size_t i = 0; i < group->point_count; i++)
        challenge_leader(ledger, group->points[i], cell_index);
}

static void condemn(struct ledger *ledger, uint64_t config) {
    size_t probe = 0, point;
    while ((point = next_point_of(ledger, config, &probe)) != LEDGER_NONE) {
        ledger->points[point].wrong = true;
        const struct ledger_group *group = &ledger->groups[ledger->points[point].group];
        for (size_t i = 0; i < group->cell_count; i++)
            if (ledger->cells[group->cells[i]].leader == point)
                elect_leader(ledger, group->cells[i]);
    }
}

void ledger_record(struct ledger *ledger, size_t index, const struct search_trial *trial) {
    struct point *point = &ledger->points[index];
    struct ledger_cell *cell = &ledger->cells[trial->cell];
    struct result *result = &point->results[cell->column];
    cell->floor_us = trial->floor_us > 0 ? trial->floor_us : cell->floor_us;
    point->spilled |= trial->spilled;
    point->compile_timed_out |= trial->status == TRIAL_COMPILE_TIMEOUT;
    /* The longest, since a host that has the binary cached reports next to nothing. */
    if (isfinite(trial->compile_seconds) && trial->compile_seconds > point->compile_seconds)
        point->compile_seconds = trial->compile_seconds;

    float time_us = (float)trial->time_us;
    if (trial->status == TRIAL_OK) {
        if (isnormal(time_us) && time_us > 0)
            *result = (struct result){time_us, OUTCOME_TIMED, (uint32_t)trial->program};
    } else if (trial->status != TRIAL_SKIPPED) {
        cell->failures += result->outcome != OUTCOME_FAILED;
        result->outcome = OUTCOME_FAILED;
    } else if (result->outcome == OUTCOME_UNKNOWN) {
        result->outcome = OUTCOME_SKIPPED;
    }

    if (trial->status == TRIAL_WRONG && !point->wrong)
        condemn(ledger, point->config);
    else if (cell->leader == index)
        elect_leader(ledger, trial->cell);
    else
        challenge_leader(ledger, index, trial->cell);
}

size_t ledger_find(const struct ledger *ledger, uint64_t config, size_t group) {
    size_t probe = 0, point;
    while ((point = next_point_of(ledger, config, &probe)) != LEDGER_NONE)
        if (ledger->points[point].group == group)
            break;
    return point;
}

bool ledger_is_fresh(const struct ledger *ledger, uint64_t config, size_t group) {
    return ledger_find(ledger, config, group) == LEDGER_NONE && !is_wrong(ledger, config);
}

bool ledger_is_taken(const struct ledger *ledger, uint64_t config) {
    size_t probe = 0;
    return next_point_of(ledger, config, &probe) != LEDGER_NONE;
}

bool ledger_has_settled(const struct ledger *ledger, uint64_t config) {
    size_t probe = 0, point;
    while ((point = next_point_of(ledger, config, &probe)) != LEDGER_NONE)
        if (ledger->points[point].settled)
            return true;
    return false;
}

/* A time well below the floor shows that it is none: the cell reads less, or from a cache. */
bool ledger_is_at_floor(const struct ledger_cell *cell) {
    return cell->floor_us > 0 && fabs(cell->best_us / cell->floor_us - 1) < NEAR_FLOOR;
}

float ledger_lag(const struct ledger *ledger, size_t cell) {
    const struct ledger_cell *own = &ledger->cells[cell];
    double least_us = own->best_us;
    for (const struct ledger_cell *at = ledger->cells; at < ledger->cells + ledger->cell_count;
         at++)
        if (at->problem == own->problem && at->batch > own->batch && at->best_us > 0)
            least_us = fmin(least_us, at->best_us);
    return least_us > 0 ? (float)(1 - least_us / own->best_us) : 0;
}

bool ledger_affords(const struct ledger *ledger, size_t group) {
    return ledger->spent + ledger->groups[group].binaries <= ledger->budget;
}

bool ledger_allows(const struct ledger *ledger, size_t cell, uint64_t config) {
    if (!ledger->allowed)
        return true;
    /* An entry is the question's hash; bit 0 holds the answer, and bit 1 marks it as used. */
    uint64_t question = scatter(scatter(config) + cell) | 3;
    uint64_t *entry = &ledger->answers[(question >> 2) & (ledger->answer_count - 1)];
    if ((*entry | 1) != question)
        *entry = question - !ledger->allowed(ledger->context, cell, config);
    return *entry & 1;
}

bool ledger_group_allows(const struct ledger *ledger, size_t group_index, uint64_t config) {
    const struct ledger_group *group = &ledger->groups[group_index];
    for (size_t i = 0; i < group->cell_count; i++)
        if (!ledger->allowed || ledger->allowed(ledger->context, group->cells[i], config))
            return true;
    return false;
}

double ledger_time_us(const struct ledger *ledger, size_t index, size_t cell) {
    const struct point *point = &ledger->points[index];
    const struct result *result = &point->results[ledger->cells[cell].column];
    return result->outcome == OUTCOME_TIMED && !point->wrong ? result->time_us : 0;
}
