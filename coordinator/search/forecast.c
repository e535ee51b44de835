#include "coordinator/search/forecast.h"

#include "common/base/memory.h"
#include "coordinator/search/vector.h"

#include <math.h>
#include <stdlib.h>

/* The scale of the covariances is taken to be this, with the weight of so many results. */
static const float PRIOR_SCALE = 0.02F, PRIOR_RESULTS = 2;
static const float NOISE = 0.002F;
/* So many results are so much further from the mean than a normal distribution allows. */
static const float OUTLIER_SHARE = 0.06F, OUTLIER_SPREAD = 2.2F;
/* What is expected to be poor varies less than what is expected to be good. */
static const float NARROWING = 0.8F;
/* Beyond so many standard deviations there is no chance worth computing. */
static const float HOPELESS = 6;

struct forecast {
    const struct similarity *similarity;
    size_t width, count, told;
    float misfit; /* the sum of the squared innovations */
    float prior_mean;
    float *means, *variances;
    float *factor;   /* the Cholesky factor of the results' covariances */
    float *whitened; /* their covariances with the candidates, times the factor's inverse */
    size_t row_capacity, width_capacity;
    struct coordinates configs[FORECAST_MAX_RESULTS];
    size_t sources[FORECAST_MAX_RESULTS];
    float correlations[FORECAST_MAX_RESULTS];
    float innovations[FORECAST_MAX_RESULTS];
};

struct forecast *forecast_new(void) {
    return xcalloc(1, sizeof(struct forecast));
}

void forecast_free(struct forecast *forecast) {
    if (!forecast)
        return;
    free(forecast->means);
    free(forecast->variances);
    free(forecast->factor);
    free(forecast->whitened);
    free(forecast);
}

void forecast_reset(struct forecast *forecast, const struct similarity *similarity,
                    size_t candidate_count, float prior_mean) {
    forecast->similarity = similarity;
    forecast->width = vector_padded(candidate_count);
    forecast->count = forecast->told = 0;
    forecast->misfit = 0;
    forecast->prior_mean = prior_mean;
    if (forecast->width > forecast->width_capacity) {
        forecast->width_capacity = forecast->width;
        forecast->row_capacity = 0;
        forecast->means = xrealloc(forecast->means, forecast->width, sizeof(float));
        forecast->variances = xrealloc(forecast->variances, forecast->width, sizeof(float));
    }
    vector_fill(forecast->means, forecast->width, prior_mean);
    /* Every covariance has 1 added, for the unknown mean. */
    vector_fill(forecast->variances, forecast->width, similarity_variance(similarity) + 1);
}

/* Appends a row to the factor and gives it, or NULL when the forecast is full. */
static const float *add_row(struct forecast *forecast, const struct evidence *evidence) {
    size_t row = forecast->count, width = forecast->width;
    if (row == FORECAST_MAX_RESULTS || !width)
        return NULL;
    if (row == forecast->row_capacity) {
        size_t rows = forecast->row_capacity += 32;
        forecast->factor = xrealloc(forecast->factor, rows * (rows + 1) / 2, sizeof(float));
        forecast->whitened =
            xrealloc(forecast->whitened, rows * forecast->width_capacity, sizeof(float));
    }
    forecast->configs[row] = evidence->comparison->config;
    forecast->sources[row] = evidence->source;
    forecast->correlations[row] = evidence->correlation;
    forecast->count++;

    float *last = forecast->factor + row * (row + 1) / 2;
    similarity_compare(forecast->similarity, &forecast->configs[row], forecast->configs, row + 1,
                       last);
    for (size_t i = 0; i <= row; i++) {
        if (forecast->sources[i] != evidence->source)
            last[i] *= forecast->correlations[i] * evidence->correlation;
        last[i] += 1;
    }
    last[row] += NOISE;
    vector_factor_row(forecast->factor, row);

    float *whitened = forecast->whitened + row * width;
    vector_fill(whitened, width, 1);
    vector_add(whitened, evidence->comparison->similarities, evidence->correlation, width);
    vector_subtract_rows(whitened, width, forecast->whitened, width, last, row);
    vector_normalise(whitened, 1 / last[row], forecast->variances, width);
    return last;
}

void forecast_tell(struct forecast *forecast, const struct evidence *evidence, float value) {
    size_t row = forecast->count;
    const float *last = add_row(forecast, evidence);
    if (!last)
        return;
    float innovation =
        (value - forecast->prior_mean - vector_dot(last, forecast->innovations, row)) / last[row];
    forecast->innovations[row] = innovation;
    forecast->misfit += innovation * innovation;
    forecast->told++;
    vector_add(forecast->means, forecast->whitened + row * forecast->width, innovation,
               forecast->width);
}

void forecast_await(struct forecast *forecast, const struct evidence *evidence) {
    add_row(forecast, evidence);
}

float forecast_mean(const struct forecast *forecast, size_t candidate) {
    return forecast->means[candidate];
}

/* The expected excess of a normal variable, to within 2% over the range that matters. */
static float normal_excess(float lead, float spread) {
    float gap = fabsf(lead) / spread;
    float tail =
        gap > HOPELESS ? 0 : 0.39894F * expf(-gap * gap / 2) / (1 + gap * (1.13F + gap * 0.83F));
    return fmaxf(lead, 0) + spread * tail;
}

float forecast_excess(const struct forecast *forecast, size_t candidate, float bar,
                      float boldness) {
    float scale =
        (forecast->misfit + PRIOR_RESULTS * PRIOR_SCALE) / ((float)forecast->told + PRIOR_RESULTS);
    float lead = forecast->means[candidate] - bar;
    float spread = boldness * sqrtf(scale * fmaxf(forecast->variances[candidate], 1e-6F)) /
                   (1 + NARROWING * fmaxf(-lead, 0));
    return (1 - OUTLIER_SHARE) * normal_excess(lead, spread) +
           OUTLIER_SHARE * normal_excess(lead, OUTLIER_SPREAD * spread);
}
