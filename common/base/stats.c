#include "common/base/stats.h"

#include "common/base/memory.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double stats_median(const double *samples, size_t count) {
    assert(count > 0);
    double *sorted = memcpy(xcalloc(count, sizeof *sorted), samples, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, ascending);
    double median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
    free(sorted);
    return median;
}

struct interval stats_interval(const double *samples, size_t count) {
    /* For normal noise: sigma is 1.4826 MADs, and the median's error is 1.2533 sigma / sqrt(n). */
    const double mads_to_95_percent = 1.96 * 1.2533 * 1.4826;
    double median = stats_median(samples, count);
    double *deviations = xcalloc(count, sizeof *deviations);
    for (size_t i = 0; i < count; i++)
        deviations[i] = fabs(samples[i] - median);
    double half = mads_to_95_percent * stats_median(deviations, count) / sqrt((double)count);
    free(deviations);
    return (struct interval){fmax(median - half, 0), median, median + half};
}

double stats_geometric_mean(const double *values, size_t count) {
    assert(count > 0);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += log(values[i]);
    return exp(sum / (double)count);
}
