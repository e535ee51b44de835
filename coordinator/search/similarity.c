#include "coordinator/search/similarity.h"

#include "common/memory.h"
#include "coordinator/search/vector.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    DIMENSIONS = 2,
    MIN_LESSON_CONFIGS = 4,
};

static const float MIN_NOISE = 3e-4F;
static const float MOMENTUM = 0.7F, POWER_MEMORY = 0.95F;

/* A learnt number with a normal prior, and Adam's running moments. */
struct weight {
    float value;
    float prior_mean, prior_spread;
    float slope, momentum, power;
};

struct value_traits {
    float rank;            /* by magnitude, in [0, 1]; NAN if it is no number */
    struct weight oddness; /* log of its share of the distance to any other value */
    struct weight position[DIMENSIONS];
};

struct axis {
    size_t parameter;
    size_t count;
    struct weight order, inequality; /* logs */
    struct weight effect;            /* log of the variance that the parameter adds by itself */
    float effect_variance;
    struct value_traits *values;
    float *distances, *slopes; /* count x count */
};

struct similarity {
    struct axis axes[SPACE_MAX_PARAMETERS]; /* the parameters with more than one value */
    size_t axis_count;
    struct weight noise; /* log */
};

struct coordinates coordinates_of(const struct space *space, uint64_t config) {
    struct coordinates coordinates = {0};
    for (size_t i = 0; i < space->parameter_count; i++)
        coordinates.values[i] = (uint8_t)space_value_index(space, config, i);
    return coordinates;
}

static float rank_of(const struct parameter *parameter, size_t index) {
    const json_t *value = json_array_get(parameter->values, index);
    if (!json_is_integer(value))
        return NAN;
    size_t smaller = 0;
    for (size_t i = 0; i < parameter->value_count; i++) {
        const json_t *other = json_array_get(parameter->values, i);
        smaller += json_is_integer(other) && json_integer_value(other) < json_integer_value(value);
    }
    return (float)smaller / (float)(parameter->value_count - 1);
}

static struct weight weight_at(float mean, float spread) {
    return (struct weight){.value = mean, .prior_mean = mean, .prior_spread = spread};
}

/* What is not a number sits in the middle, where only its oddness sets it apart. */
static float order_gap(const struct value_traits *left, const struct value_traits *right) {
    float gap = (isnan(left->rank) ? 0.5F : left->rank) - (isnan(right->rank) ? 0.5F : right->rank);
    return gap * gap;
}

static void update_distances(struct axis *axis) {
    axis->effect_variance = expf(axis->effect.value);
    float order = expf(axis->order.value), odd[SPACE_MAX_VALUES];
    for (size_t i = 0; i < axis->count; i++)
        odd[i] = expf(axis->inequality.value + axis->values[i].oddness.value) / 2;
    for (size_t i = 0; i < axis->count; i++)
        for (size_t j = 0; j < i; j++) {
            const struct value_traits *left = &axis->values[i], *right = &axis->values[j];
            float distance = order * order_gap(left, right) + odd[i] + odd[j];
            for (size_t d = 0; d < DIMENSIONS; d++) {
                float gap = left->position[d].value - right->position[d].value;
                distance += gap * gap;
            }
            axis->distances[i * axis->count + j] = axis->distances[j * axis->count + i] = distance;
        }
}

struct similarity *similarity_new(const struct space *space, struct rng *rng) {
    struct similarity *similarity = xcalloc(1, sizeof *similarity);
    similarity->noise = weight_at(-6.5F, 1);
    for (size_t i = 0; i < space->parameter_count; i++) {
        size_t count = space->parameters[i].value_count;
        if (count < 2)
            continue;
        struct axis *axis = &similarity->axes[similarity->axis_count++];
        *axis = (struct axis){.parameter = i,
                              .count = count,
                              .order = weight_at(-2, 1.5F),
                              .inequality = weight_at(-2, 1),
                              .effect = weight_at(-2.5F, 1.2F),
                              .values = xcalloc(count, sizeof *axis->values),
                              .distances = xcalloc(count * count, sizeof(float)),
                              .slopes = xcalloc(count * count, sizeof(float))};
        for (size_t j = 0; j < count; j++) {
            struct value_traits *traits = &axis->values[j];
            traits->rank = rank_of(&space->parameters[i], j);
            traits->oddness = weight_at(0, 0.7F);
            for (size_t d = 0; d < DIMENSIONS; d++) {
                traits->position[d] = weight_at(0, 0.3F);
                /* All values in one place is a saddle, which no gradient leaves. */
                traits->position[d].value = 0.1F * 0.3F * (float)rng_normal(rng);
            }
        }
        update_distances(axis);
    }
    return similarity;
}

void similarity_free(struct similarity *similarity) {
    if (!similarity)
        return;
    for (size_t i = 0; i < similarity->axis_count; i++) {
        free(similarity->axes[i].values);
        free(similarity->axes[i].distances);
        free(similarity->axes[i].slopes);
    }
    free(similarity);
}

/* The rational quadratic (1 + d / 2)^-2, which mixes short and long ranges. */
static void compare(const struct similarity *similarity, const struct coordinates *config,
                    const struct coordinates *others, size_t count, float *results, float *falls) {
    const float *rows[SPACE_MAX_PARAMETERS];
    for (size_t a = 0; a < similarity->axis_count; a++) {
        const struct axis *axis = &similarity->axes[a];
        rows[a] = axis->distances + config->values[axis->parameter] * axis->count;
    }
    for (size_t i = 0; i < count; i++) {
        float distance = 0, effects = 0;
        for (size_t a = 0; a < similarity->axis_count; a++) {
            const struct axis *axis = &similarity->axes[a];
            uint8_t value = others[i].values[axis->parameter];
            distance += rows[a][value];
            effects += axis->effect_variance * (float)(value == config->values[axis->parameter]);
        }
        float root = 2 / (2 + distance);
        results[i] = root * root + effects;
        if (falls)
            falls[i] = root * root * root;
    }
}

void similarity_compare(const struct similarity *similarity, const struct coordinates *config,
                        const struct coordinates *others, size_t count, float *results) {
    compare(similarity, config, others, count, results, NULL);
}

float similarity_variance(const struct similarity *similarity) {
    float variance = 1;
    for (size_t a = 0; a < similarity->axis_count; a++)
        variance += similarity->axes[a].effect_variance;
    return variance;
}

float similarity_noise(const struct similarity *similarity) {
    return MIN_NOISE + expf(similarity->noise.value);
}

/* The inverse of the packed covariances, each plus 1 for the unknown mean, with the noise added. */
static float *invert(const float *covariances, size_t count, float noise) {
    size_t width = vector_padded(count);
    float *factor = xcalloc(count * (count + 1) / 2, sizeof *factor);
    float *root = xcalloc(count * width, sizeof *root);
    for (size_t i = 0, start = 0; i < count; start += ++i) {
        for (size_t j = 0; j <= i; j++)
            factor[start + j] = covariances[start + j] + 1 + (j == i ? noise : 0);
        vector_factor_row(factor, i);
        float *row = root + i * width;
        row[i] = 1;
        vector_subtract_rows(row, vector_padded(i), root, width, factor + start, i);
        for (size_t j = 0; j <= i; j++)
            row[j] /= factor[start + i];
    }
    float *inverse = xcalloc(count * width, sizeof *inverse), *column = factor;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i; j < count; j++)
            column[j - i] = -root[j * width + i];
        vector_subtract_rows(inverse + i * width, width, root + i * width, width, column,
                             count - i);
    }
    free(factor);
    free(root);
    return inverse;
}

/* Turns the inverse into minus twice the mean slope of the cells' log likelihoods with respect to
 * the covariances. Each cell has its own mean and scale. */
static void subtract_fits(const struct lesson *lesson, float *inverse) {
    size_t count = lesson->config_count, width = vector_padded(count), cells = lesson->cell_count;
    float *fits = xcalloc(cells * width, sizeof *fits);
    float *scratch = xcalloc(count + cells, sizeof *scratch);
    for (size_t c = 0; c < cells; c++) {
        const float *scores = lesson->scores + c * count;
        float mean = 0, *fit = fits + c * width;
        for (size_t i = 0; i < count; i++)
            mean += scores[i] / (float)count;
        for (size_t i = 0; i < count; i++)
            scratch[i] = scores[i] - mean;
        vector_subtract_rows(fit, width, inverse, width, scratch, count);
        float scale = 1 / sqrtf(fmaxf(-vector_dot(fit, scratch, count), 1e-6F) /
                                (float)(count - 1) * (float)cells);
        for (size_t i = 0; i < count; i++)
            fit[i] *= scale;
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t c = 0; c < cells; c++)
            scratch[c] = fits[c * width + i];
        vector_subtract_rows(inverse + i * width, vector_padded(i + 1), fits, width, scratch,
                             cells);
    }
    free(fits);
    free(scratch);
}

static void study(struct similarity *similarity, const struct lesson *lesson) {
    size_t count = lesson->config_count, width = vector_padded(count);
    const struct coordinates *configs = lesson->configs;
    float *covariances = xcalloc(count * (count + 1) / 2, sizeof *covariances);
    float *falls = xcalloc(count * (count + 1) / 2, sizeof *falls);
    for (size_t i = 0, start = 0; i < count; start += ++i)
        compare(similarity, &configs[i], configs, i + 1, covariances + start, falls + start);
    float *slopes = invert(covariances, count, similarity_noise(similarity));
    subtract_fits(lesson, slopes);

    /* Cells are far from independent, so many count as a few. */
    float evidence = 1 * powf((float)lesson->cell_count, 0.33F);
    for (size_t i = 0, start = 0; i < count; start += ++i) {
        float *row = slopes + i * width;
        similarity->noise.slope -= evidence * row[i] / 2 * expf(similarity->noise.value);
        for (size_t a = 0; a < similarity->axis_count; a++) {
            struct axis *axis = &similarity->axes[a];
            uint8_t own = configs[i].values[axis->parameter];
            float *by_value = axis->slopes + own * axis->count, same = row[i] / 2;
            for (size_t j = 0; j < i; j++) {
                uint8_t value = configs[j].values[axis->parameter];
                by_value[value] += evidence * row[j] * falls[start + j];
                same += row[j] * (float)(value == own);
            }
            axis->effect.slope -= evidence * same * axis->effect_variance;
        }
    }
    free(covariances);
    free(falls);
    free(slopes);
}

static void climb(struct weight *weight, float rate) {
    float slope = weight->slope - (weight->value - weight->prior_mean) /
                                      (weight->prior_spread * weight->prior_spread);
    weight->slope = 0;
    if (!isfinite(slope * slope))
        return;
    weight->momentum += (1 - MOMENTUM) * (slope - weight->momentum);
    weight->power += (weight->power > 0 ? 1 - POWER_MEMORY : 1) * (slope * slope - weight->power);
    weight->value +=
        rate * weight->prior_spread * weight->momentum / (sqrtf(weight->power) + 1e-3F);
}

static void climb_axis(struct axis *axis, float rate) {
    float order = expf(axis->order.value);
    for (size_t i = 0; i < axis->count; i++) {
        struct value_traits *traits = &axis->values[i];
        float odd = expf(axis->inequality.value + traits->oddness.value) / 2;
        for (size_t j = 0; j < axis->count; j++) {
            if (j == i)
                continue;
            const struct value_traits *other = &axis->values[j];
            float slope = axis->slopes[i * axis->count + j] + axis->slopes[j * axis->count + i];
            axis->order.slope += slope * order * order_gap(traits, other) / 2;
            axis->inequality.slope += slope * odd;
            traits->oddness.slope += slope * odd;
            for (size_t d = 0; d < DIMENSIONS; d++)
                traits->position[d].slope +=
                    2 * slope * (traits->position[d].value - other->position[d].value);
        }
    }
    memset(axis->slopes, 0, axis->count * axis->count * sizeof *axis->slopes);
    climb(&axis->order, rate);
    climb(&axis->effect, rate);
    climb(&axis->inequality, rate);
    for (size_t i = 0; i < axis->count; i++) {
        climb(&axis->values[i].oddness, rate);
        for (size_t d = 0; d < DIMENSIONS; d++)
            climb(&axis->values[i].position[d], rate);
    }
    update_distances(axis);
}

void similarity_learn(struct similarity *similarity, const struct lesson *lessons, size_t count,
                      unsigned steps) {
    for (unsigned step = 0; step < steps; step++) {
        bool studied = false;
        for (size_t i = 0; i < count; i++)
            if (lessons[i].config_count >= MIN_LESSON_CONFIGS && lessons[i].cell_count) {
                study(similarity, &lessons[i]);
                studied = true;
            }
        if (!studied)
            return;
        for (size_t a = 0; a < similarity->axis_count; a++)
            climb_axis(&similarity->axes[a], 0.15F);
        climb(&similarity->noise, 0.15F);
    }
}
