/* Summaries of raw timing samples. Each needs at least one. */
#pragma once

#include <stddef.h>

struct interval {
    double low;
    double median;
    double high;
};

double stats_median(const double *samples, size_t count);
/* The median with its approximate 95% interval, from the median absolute deviation. */
struct interval stats_interval(const double *samples, size_t count);
double stats_geometric_mean(const double *values, size_t count);
