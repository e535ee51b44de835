#include "coordinator/search/niches.h"

#include <math.h>

/* Progress is a gain of more than noise. Results without any, until the allowance starts, and then
 * until it is whole. */
static const float LEADER_SCORE = 0.97F, PATIENCE = 45, RAMP = 30;
static const float GENEROSITY = 1.1F, WIDEST_GAP = 0.55F;
/* Many cells with different leaders keep a search diverse by themselves. */
static const float CROWD_POWER = -0.7F;

void niches_allowances(const struct scores *scores, size_t cell,
                       const struct candidates *candidates, float allowances[CANDIDATES_MAX]) {
    const struct ledger *ledger = scores->ledger;
    const struct space *space = ledger->space;
    const struct score_table *table = &scores->tables[ledger->cells[cell].group];
    const float *values = scores_of(scores, cell);
    float sides[SPACE_MAX_PARAMETERS][2] = {0};
    size_t progressed = ledger->settled_count;
    for (size_t i = 0; i < table->point_count; i++) {
        if (values[i] > LEADER_SCORE && table->points[i] < progressed)
            progressed = table->points[i];
        for (size_t p = 0; p < space->parameter_count; p++) {
            size_t side = space_value_index(space, ledger->points[table->points[i]].config, p) % 2;
            sides[p][side] = fmaxf(sides[p][side], values[i]);
        }
    }
    float stalled =
        fminf(fmaxf((float)(ledger->settled_count - progressed) - PATIENCE, 0) / RAMP, 1);
    float share = stalled * GENEROSITY * powf((float)ledger->cell_count, CROWD_POWER);
    for (size_t i = 0; i < candidates->count; i++) {
        float least = 1;
        for (size_t p = 0; p < space->parameter_count; p++)
            if (space->parameters[p].value_count == 2)
                least = fminf(least, sides[p][candidates->coordinates[i].values[p]]);
        allowances[i] = share * fminf(1 - least, WIDEST_GAP);
    }
}
