#include "coordinator/search/scores.h"

#include "common/base/memory.h"

#include <math.h>
#include <stdlib.h>

static const float LEVEL_FLOOR = 0.28F, LEVEL_POWER = 0.9F;
static const float MIN_CORRELATION = 0.45F, MAX_CORRELATION = 0.992F;
/* A mismatch is a mean squared difference of scores. These are expected before any result. */
static const float BASE_MISMATCH = 0.001F, DOUBLED_BATCH_MISMATCH = 0.0045F;
static const float OTHER_PROBLEM_MISMATCH = 0.0045F, UNRELATED_MISMATCH = 0.065F;
/* Batches below this differ less than their ratio says. */
static const float SMALL_BATCH = 9;
/* The weights of the expectations: in shared configs, and in squared scores. */
static const float MISMATCH_PRIOR_WEIGHT = 16, SCALE_PRIOR_WEIGHT = 0.05F;
/* A few shared configs cannot say which cell is most alike, but they can show that it is not. */
static const float DOUBTING_PRIOR_WEIGHT = 3;
/* A source with this many results is worth half of one with plenty. */
static const float FEW_RESULTS = 3;
/* The share of all results that a group is taken to have, so that one with none gets few delegates.
 */
static const float TYPICAL_SHARE = 0.44F;

static float score_of(const struct ledger *ledger, size_t point, size_t cell) {
    /* A skipped trial scores as the smaller batch on which the config was abandoned. */
    while (ledger->points[point].results[ledger->cells[cell].column].outcome == OUTCOME_SKIPPED) {
        cell = ledger->cells[cell].smaller;
        if (cell == LEDGER_NONE)
            return 0;
    }
    double time_us = ledger_time_us(ledger, point, cell);
    return time_us > 0 ? (float)(ledger->cells[cell].best_us / time_us) : NAN;
}

float scores_level(float score) {
    return (powf(fmaxf(score, LEVEL_FLOOR), LEVEL_POWER) - 1) / LEVEL_POWER;
}

static int compare_descending(const void *left, const void *right, void *context) {
    const float *values = context;
    size_t i = *(const size_t *)left, j = *(const size_t *)right;
    if (values[i] != values[j])
        return values[i] > values[j] ? -1 : 1;
    return (i > j) - (i < j);
}

void scores_thin(const float *values, size_t count, size_t most, bool *kept) {
    size_t *order = xcalloc(count, sizeof *order), known = 0;
    for (size_t i = 0; i < count; i++)
        if ((kept[i] = !isnan(values[i])))
            order[known++] = i;
    if (known > most) {
        qsort_r(order, known, sizeof *order, compare_descending, (void *)values);
        size_t top = most * 2 / 3, rest = known - top, sampled = most - top;
        for (size_t i = 0; i < rest; i++)
            kept[order[top + i]] = (i + 1) * sampled / rest > i * sampled / rest;
    }
    free(order);
}

static void fill_table(struct score_table *table, const struct ledger *ledger,
                       const struct ledger_group *group) {
    float *merits = xcalloc(group->point_count, sizeof *merits);
    bool *kept = xcalloc(group->point_count, sizeof *kept);
    for (size_t i = 0; i < group->point_count; i++) {
        if (!ledger->points[group->points[i]].settled)
            merits[i] = NAN;
        else if (group->point_count > SCORES_MAX_POINTS)
            for (size_t c = 0; c < group->cell_count; c++)
                merits[i] = fmaxf(merits[i], score_of(ledger, group->points[i], group->cells[c]));
    }
    scores_thin(merits, group->point_count, SCORES_MAX_POINTS, kept);
    table->points = xcalloc(group->point_count, sizeof *table->points);
    for (size_t i = 0; i < group->point_count; i++)
        if (kept[i])
            table->points[table->point_count++] = group->points[i];
    table->scores = xcalloc(group->cell_count * table->point_count, sizeof *table->scores);
    for (size_t c = 0; c < group->cell_count; c++)
        for (size_t i = 0; i < table->point_count; i++)
            table->scores[c * table->point_count + i] =
                score_of(ledger, table->points[i], group->cells[c]);
    free(merits);
    free(kept);
}

void scores_init(struct scores *scores, const struct ledger *ledger) {
    scores->ledger = ledger;
    scores->tables = xcalloc(ledger->group_count, sizeof *scores->tables);
    for (size_t i = 0; i < ledger->group_count; i++)
        fill_table(&scores->tables[i], ledger, &ledger->groups[i]);
}

void scores_release(struct scores *scores) {
    for (size_t i = 0; i < scores->ledger->group_count; i++) {
        free(scores->tables[i].points);
        free(scores->tables[i].scores);
    }
    free(scores->tables);
}

const float *scores_of(const struct scores *scores, size_t cell) {
    const struct ledger_cell *place = &scores->ledger->cells[cell];
    const struct score_table *table = &scores->tables[place->group];
    return table->scores + place->column * table->point_count;
}

static float expected_mismatch(const struct ledger_cell *left, const struct ledger_cell *right) {
    float doublings =
        fabsf(log2f(((float)left->batch + SMALL_BATCH) / ((float)right->batch + SMALL_BATCH)));
    return BASE_MISMATCH + DOUBLED_BATCH_MISMATCH * doublings +
           (left->problem == right->problem ? 0 : OTHER_PROBLEM_MISMATCH);
}

/* Between two cells of a group; a difference on good configs counts most. Stops at `limit`. */
static float cell_distance(const struct scores *scores, size_t left, size_t right, float limit) {
    const struct ledger_cell *cells = scores->ledger->cells;
    const float *a = scores_of(scores, left), *b = scores_of(scores, right);
    size_t count = scores->tables[cells[left].group].point_count;
    float sum = 0, divisor = (float)count + 1;
    for (size_t i = 0; i < count && sum < limit * divisor; i++) {
        float x = isnan(a[i]) ? 0 : a[i] * a[i], y = isnan(b[i]) ? 0 : b[i] * b[i];
        sum += (x - y) * (x - y);
    }
    if (sum >= limit * divisor)
        return limit;
    float expected = left == right ? 0 : expected_mismatch(&cells[left], &cells[right]);
    return sum / divisor + expected / (1 + TYPICAL_SHARE * (float)scores->ledger->point_count);
}

struct election {
    struct delegate *delegates;
    size_t count;
    float *distances;    /* by cell, to its delegate */
    size_t *assignments; /* by cell */
};

static void elect(const struct scores *scores, struct election *election, size_t cell) {
    const struct ledger_group *group = &scores->ledger->groups[scores->ledger->cells[cell].group];
    for (size_t i = 0; i < group->cell_count; i++) {
        size_t other = group->cells[i];
        float distance = cell_distance(scores, cell, other, election->distances[other]);
        if (distance < election->distances[other]) {
            election->distances[other] = distance;
            election->assignments[other] = election->count;
        }
    }
    ARRAY_APPEND(election->delegates, election->count)->cell = cell;
}

/* A cell that the traffic never reaches still needs a sensible entry. */
static const double IDLE_IMPORTANCE = 0.15;

static double served_us(const struct ledger_cell *cell) {
    return cell->leader == LEDGER_NONE ? 0 : cell->steps * cell->best_us;
}

static float importance(const struct ledger *ledger, size_t index, double total_us) {
    const struct ledger_cell *cell = &ledger->cells[index];
    if (ledger_is_at_floor(cell))
        return 0;
    if (total_us == 0 || (cell->leader == LEDGER_NONE && cell->steps > 0))
        return 1;
    double share = served_us(cell) / total_us * (double)ledger->cell_count;
    return (float)(IDLE_IMPORTANCE + (1 - IDLE_IMPORTANCE) * share);
}

/* Farthest first, so that an unusual cell is never averaged away. The starting cell changes from
 * call to call, which gives other cells their turn. */
struct delegate *scores_delegates(const struct scores *scores, size_t most, size_t *count) {
    const struct ledger *ledger = scores->ledger;
    struct election election = {.distances = xcalloc(ledger->cell_count, sizeof(float)),
                                .assignments = xcalloc(ledger->cell_count, sizeof(size_t))};
    for (size_t i = 0; i < ledger->cell_count; i++)
        election.distances[i] = INFINITY;
    for (size_t i = 0; i < ledger->group_count; i++) {
        const struct ledger_group *group = &ledger->groups[i];
        if (group->cell_count)
            elect(scores, &election, group->cells[ledger->settled_count % group->cell_count]);
    }
    while (election.count < most && election.count < ledger->cell_count) {
        size_t farthest = 0;
        for (size_t i = 1; i < ledger->cell_count; i++)
            if (election.distances[i] > election.distances[farthest])
                farthest = i;
        elect(scores, &election, farthest);
    }
    double total_us = 0;
    for (size_t i = 0; i < ledger->cell_count; i++)
        total_us += served_us(&ledger->cells[i]);
    for (size_t i = 0; i < ledger->cell_count; i++)
        election.delegates[election.assignments[i]].represented += importance(ledger, i, total_us);
    free(election.distances);
    free(election.assignments);
    *count = election.count;
    return election.delegates;
}

/* The configs on which a cell has a score and which another group has tried. */
struct overlap {
    float scores[SCORES_MAX_POINTS];
    size_t places[SCORES_MAX_POINTS]; /* in the other group's table */
    size_t count;
};

static void find_overlap(const struct scores *scores, size_t cell, size_t other_group,
                         struct overlap *overlap) {
    const struct point *points = scores->ledger->points;
    const struct score_table *own = &scores->tables[scores->ledger->cells[cell].group];
    const struct score_table *other = &scores->tables[other_group];
    const float *own_scores = scores_of(scores, cell);
    overlap->count = 0;
    for (size_t i = 0; i < own->point_count; i++)
        for (size_t j = 0; j < other->point_count && !isnan(own_scores[i]); j++)
            if (points[own->points[i]].config == points[other->points[j]].config) {
                overlap->scores[overlap->count] = own_scores[i];
                overlap->places[overlap->count++] = j;
            }
}

static struct source compare_source(const struct scores *scores, size_t cell, size_t other,
                                    const struct overlap *overlap, float *mismatch) {
    const float *other_scores = scores_of(scores, other);
    float own_square = 0, product = 0, other_square = 0, count = 0;
    for (size_t i = 0; i < overlap->count; i++) {
        float own = overlap->scores[i], theirs = other_scores[overlap->places[i]];
        if (isnan(theirs))
            continue;
        own_square += own * own;
        product += own * theirs;
        other_square += theirs * theirs;
        count++;
    }
    /* Without shared configs, the two leaders are taken to be equally good. */
    float scale = (product + SCALE_PRIOR_WEIGHT) / (other_square + SCALE_PRIOR_WEIGHT);
    float residual = fmaxf(own_square - 2 * scale * product + scale * scale * other_square, 0);
    const struct ledger_cell *cells = scores->ledger->cells;
    float expected = expected_mismatch(&cells[cell], &cells[other]), shared = fmaxf(count - 1, 0);
    *mismatch = (residual + MISMATCH_PRIOR_WEIGHT * expected) / (shared + MISMATCH_PRIOR_WEIGHT);
    float feared = (residual + DOUBTING_PRIOR_WEIGHT * expected) / (shared + DOUBTING_PRIOR_WEIGHT);
    float correlation = 1 - fmaxf(*mismatch, feared) / UNRELATED_MISMATCH;
    return (struct source){other, scale,
                           fminf(fmaxf(correlation, MIN_CORRELATION), MAX_CORRELATION)};
}

static float worth(const struct ledger *ledger, const struct source *source) {
    float results = (float)ledger->groups[ledger->cells[source->cell].group].point_count;
    return source->correlation * results / (results + FEW_RESULTS);
}

size_t scores_sources(const struct scores *scores, size_t cell,
                      struct source sources[SCORES_MAX_SOURCES]) {
    const struct ledger *ledger = scores->ledger;
    size_t count = 0;
    for (size_t g = 0; g < ledger->group_count; g++) {
        const struct ledger_group *group = &ledger->groups[g];
        if (g == ledger->cells[cell].group || !group->point_count)
            continue;
        struct overlap overlap;
        find_overlap(scores, cell, g, &overlap);
        struct source best = {.cell = LEDGER_NONE};
        float least = INFINITY, mismatch;
        for (size_t i = 0; i < group->cell_count; i++) {
            struct source source =
                compare_source(scores, cell, group->cells[i], &overlap, &mismatch);
            if (mismatch < least) {
                least = mismatch;
                best = source;
            }
        }
        if (best.cell == LEDGER_NONE ||
            (count == SCORES_MAX_SOURCES &&
             worth(ledger, &best) <= worth(ledger, &sources[count - 1])))
            continue;
        size_t rank = count < SCORES_MAX_SOURCES ? count++ : count - 1;
        for (; rank > 0 && worth(ledger, &sources[rank - 1]) < worth(ledger, &best); rank--)
            sources[rank] = sources[rank - 1];
        sources[rank] = best;
    }
    return count;
}
