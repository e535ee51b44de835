#include "coordinator/search/score_patterns.h"

#include "common/base/memory.h"
#include "coordinator/search/vector.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_CONFIGS_PER_PATTERN = 3,
    POWER_ITERATIONS = 4,
};

/* A pattern that explains less of the variance is mostly noise. */
static const float MIN_SHARE = 0.04F;
static const float NOISE = 0.01F;

/* By cell and then config; the places past the last config are 0. */
struct sheet {
    float (*rows)[PATTERN_MAX_CONFIGS];
    size_t count;
};

static void normalise(float *row) {
    float length = sqrtf(vector_dot(row, row, PATTERN_MAX_CONFIGS) + 1e-6F);
    for (size_t i = 0; i < PATTERN_MAX_CONFIGS; i++)
        row[i] /= length;
}

static void standardise(float *row, size_t count) {
    float mean = 0;
    for (size_t i = 0; i < count; i++)
        mean += row[i] / (float)count;
    for (size_t i = 0; i < count; i++)
        row[i] -= mean;
    normalise(row);
}

/* Chooses the configs that the patterns span. One that did not run on a cell has its mean score
 * there. */
static struct sheet fill_sheet(struct score_patterns *found, const struct scores *scores,
                               size_t group, const float *const *cells, size_t cell_count) {
    const struct score_table *table = &scores->tables[group];
    float means[SCORES_MAX_POINTS];
    for (size_t i = 0; i < table->point_count; i++) {
        float sum = 0, known = 0;
        for (size_t c = 0; c < cell_count; c++)
            if (!isnan(cells[c][i])) {
                sum += cells[c][i];
                known++;
            }
        means[i] = known > 0 ? sum / known : NAN;
    }
    bool kept[SCORES_MAX_POINTS];
    scores_thin(means, table->point_count, PATTERN_MAX_CONFIGS, kept);
    struct sheet sheet = {xcalloc(cell_count, sizeof *sheet.rows), cell_count};
    for (size_t i = 0; i < table->point_count; i++) {
        if (!kept[i])
            continue;
        for (size_t c = 0; c < cell_count; c++)
            sheet.rows[c][found->config_count] =
                scores_level(isnan(cells[c][i]) ? means[i] : cells[c][i]);
        found->configs[found->config_count++] =
            coordinates_of(scores->ledger->space, scores->ledger->points[table->points[i]].config);
    }
    for (size_t c = 0; c < cell_count; c++)
        standardise(sheet.rows[c], found->config_count);
    return sheet;
}

/* Takes the first principal component out of the sheet, and gives its share of the variance. */
static float extract_pattern(struct sheet *sheet, float *pattern) {
    float longest = 0, share = 0;
    for (size_t c = 0; c < sheet->count; c++) {
        float length = vector_dot(sheet->rows[c], sheet->rows[c], PATTERN_MAX_CONFIGS);
        if (length > longest) {
            longest = length;
            memcpy(pattern, sheet->rows[c], sizeof sheet->rows[c]);
        }
    }
    if (longest < MIN_SHARE)
        return 0;
    for (size_t i = 0; i < POWER_ITERATIONS; i++) {
        float next[PATTERN_MAX_CONFIGS] = {0};
        for (size_t c = 0; c < sheet->count; c++)
            vector_add(next, sheet->rows[c],
                       vector_dot(pattern, sheet->rows[c], PATTERN_MAX_CONFIGS),
                       PATTERN_MAX_CONFIGS);
        normalise(next);
        memcpy(pattern, next, sizeof next);
    }
    for (size_t c = 0; c < sheet->count; c++) {
        float loading = vector_dot(pattern, sheet->rows[c], PATTERN_MAX_CONFIGS);
        vector_add(sheet->rows[c], pattern, -loading, PATTERN_MAX_CONFIGS);
        share += loading * loading / (float)sheet->count;
    }
    return share;
}

void score_patterns_init(struct score_patterns *found, const struct scores *scores, size_t group,
                         const struct delegate *delegates, size_t delegate_count) {
    _Static_assert(PATTERN_MAX_CONFIGS % VECTOR_BLOCK == 0, "rows are whole blocks");
    found->config_count = found->pattern_count = 0;
    const float **cells = xcalloc(delegate_count, sizeof *cells);
    size_t cell_count = 0;
    for (size_t i = 0; i < delegate_count; i++) {
        const struct ledger_cell *cell = &scores->ledger->cells[delegates[i].cell];
        if (cell->group == group && cell->leader != LEDGER_NONE)
            cells[cell_count++] = scores_of(scores, delegates[i].cell);
    }
    struct sheet sheet = fill_sheet(found, scores, group, cells, cell_count);
    while (found->pattern_count < MAX_PATTERNS &&
           (found->pattern_count + 1) * MIN_CONFIGS_PER_PATTERN < found->config_count &&
           extract_pattern(&sheet, found->patterns[found->pattern_count]) >= MIN_SHARE)
        found->pattern_count++;
    free(sheet.rows);
    free(cells);
}

/* A matrix normal likelihood, at the best scales and correlations of the patterns. */
float score_patterns_log_likelihood(const struct score_patterns *found,
                                    const struct similarity *similarity) {
    size_t count = found->config_count, patterns = found->pattern_count;
    float factor[PATTERN_MAX_CONFIGS * (PATTERN_MAX_CONFIGS + 1) / 2];
    float innovations[MAX_PATTERNS][PATTERN_MAX_CONFIGS];
    float sum = 0;
    for (size_t i = 0, start = 0; patterns && i < count; start += ++i) {
        float *row = factor + start;
        similarity_compare(similarity, &found->configs[i], found->configs, i + 1, row);
        for (size_t j = 0; j <= i; j++)
            row[j] += 1; /* for the unknown mean */
        row[i] += NOISE;
        vector_factor_row(factor, i);
        sum -= (float)patterns * logf(row[i]);
        for (size_t p = 0; p < patterns; p++)
            innovations[p][i] =
                (found->patterns[p][i] - vector_dot(row, innovations[p], i)) / row[i];
    }
    for (size_t p = 0, start = 0; p < patterns; start += ++p) {
        for (size_t q = 0; q <= p; q++)
            factor[start + q] = vector_dot(innovations[p], innovations[q], count);
        vector_factor_row(factor, p);
        sum -= (float)count * logf(factor[start + p]);
    }
    return sum;
}
