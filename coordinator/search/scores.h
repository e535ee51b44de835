/* Settled results on one scale, and what they show about which cells behave alike.
 *
 * A score is the cell's best time over a config's time: 1 for the leader, near 0 for a disaster.
 * Unlike a log time, it leaves the model nothing to gain from telling bad configs apart. */
#pragma once

#include "coordinator/search/ledger.h"

enum {
    SCORES_MAX_POINTS = 208, /* of a group; with more, the best and a sample of the rest count */
    SCORES_MAX_SOURCES = 3,
};

struct score_table {
    size_t *points;
    size_t point_count;
    float *scores; /* by the cell's column, then as `points`; NAN: failed or not run */
};

struct scores {
    const struct ledger *ledger;
    struct score_table *tables; /* by group */
};

/* A cell that is modelled in place of those like it. */
struct delegate {
    size_t cell;
    float represented; /* cells, each counted by its importance, whose mean is 1 */
};

/* A cell of another group, whose scores times `scale` resemble a cell's own. */
struct source {
    size_t cell;
    float scale;
    float correlation;
};

void scores_init(struct scores *scores, const struct ledger *ledger);
void scores_release(struct scores *scores);
/* As `points` of the table of the cell's group. */
const float *scores_of(const struct scores *scores, size_t cell);
/* A score as it is modelled: 0 for the leader, and alike for all that is several times slower. */
float scores_level(float score);
/* Marks at most `most` of the values that are not NAN: the highest, and a sample of the rest. */
void scores_thin(const float *values, size_t count, size_t most, bool *kept);

/* A new array: a delegate for each group that has cells, and more up to `most` in all. */
struct delegate *scores_delegates(const struct scores *scores, size_t most, size_t *count);
/* The most telling first, each from another group. Returns how many. */
size_t scores_sources(const struct scores *scores, size_t cell,
                      struct source sources[SCORES_MAX_SOURCES]);
