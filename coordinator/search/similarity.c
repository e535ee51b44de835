#include "coordinator/search/similarity.h"

#include "common/base/memory.h"

#include <math.h>
#include <stdlib.h>

typedef float parts __attribute__((vector_size(16)));
enum {
    TREND,
    SURPRISE,
    EFFECT,
};

/* Variances are in units of the trend's. */
static const float SURPRISE_VARIANCE = 0.8F;

static const struct {
    float inequality, order; /* the trend falls by exp(-inequality - order * gap^2) */
    float effect;            /* a variance */
    float surprise;          /* the share that a change of value leaves */
} ROLES[ROLE_COUNT] = {
    [ROLE_IDLE] = {0.0083F, 0, 0.0034F, 1},
    [ROLE_WEAK] = {0.125F, 0, 0.05F, 1},
    [ROLE_SMOOTH] = {0.42F, 0, 0.136F, 1},
    [ROLE_ROUGH] = {0.42F, 0, 0.136F, 0.025F},
    [ROLE_ORDERED_SMOOTH] = {0.125F, 1, 0.05F, 1},
    [ROLE_ORDERED_ROUGH] = {0.125F, 1, 0.05F, 0.025F},
};

/* A parameter with more than one value. */
struct axis {
    size_t parameter;
    size_t count;
    float *ranks; /* by magnitude, in [0, 1] */
    parts *pairs; /* count x count */
};

struct similarity {
    struct axis axes[SPACE_MAX_PARAMETERS];
    size_t axis_count;
};

struct coordinates coordinates_of(const struct space *space, uint64_t config) {
    struct coordinates coordinates = {0};
    for (size_t i = 0; i < space->parameter_count; i++)
        coordinates.values[i] = (uint8_t)space_value_index(space, config, i);
    return coordinates;
}

/* What is not a number sits in the middle. */
static float rank_of(const struct parameter *parameter, size_t index) {
    const json_t *value = json_array_get(parameter->values, index);
    if (!json_is_integer(value))
        return 0.5F;
    size_t smaller = 0;
    for (size_t i = 0; i < parameter->value_count; i++) {
        const json_t *other = json_array_get(parameter->values, i);
        smaller += json_is_integer(other) && json_integer_value(other) < json_integer_value(value);
    }
    return (float)smaller / (float)(parameter->value_count - 1);
}

struct similarity *similarity_new(const struct space *space) {
    struct similarity *similarity = xcalloc(1, sizeof *similarity);
    for (size_t i = 0; i < space->parameter_count; i++) {
        size_t count = space->parameters[i].value_count;
        if (count < 2)
            continue;
        struct axis *axis = &similarity->axes[similarity->axis_count++];
        *axis = (struct axis){i, count, xcalloc(count, sizeof *axis->ranks),
                              xcalloc(count * count, sizeof *axis->pairs)};
        for (size_t j = 0; j < count; j++)
            axis->ranks[j] = rank_of(&space->parameters[i], j);
    }
    return similarity;
}

void similarity_free(struct similarity *similarity) {
    if (!similarity)
        return;
    for (size_t i = 0; i < similarity->axis_count; i++) {
        free(similarity->axes[i].ranks);
        free(similarity->axes[i].pairs);
    }
    free(similarity);
}

static parts expected_parts(const struct belief *belief, bool same, float gap) {
    parts sum = {0};
    for (size_t i = 0; i < ROLE_COUNT; i++) {
        float chance = belief->roles[i];
        if (same) {
            sum += chance * (parts){1, 1, ROLES[i].effect};
        } else if (chance > 0) {
            sum[TREND] += chance * expf(-ROLES[i].inequality - ROLES[i].order * gap * gap);
            sum[SURPRISE] += chance * ROLES[i].surprise;
        }
    }
    return sum;
}

void similarity_believe(struct similarity *similarity, size_t parameter,
                        const struct belief *belief) {
    struct axis *axis = similarity->axes;
    while (axis->parameter != parameter)
        axis++;
    for (size_t i = 0; i < axis->count; i++)
        for (size_t j = 0; j <= i; j++)
            axis->pairs[i * axis->count + j] = axis->pairs[j * axis->count + i] =
                expected_parts(belief, i == j, axis->ranks[i] - axis->ranks[j]);
}

void similarity_compare(const struct similarity *similarity, const struct coordinates *config,
                        const struct coordinates *others, size_t count, float *results) {
    const parts *rows[SPACE_MAX_PARAMETERS];
    for (size_t a = 0; a < similarity->axis_count; a++) {
        const struct axis *axis = &similarity->axes[a];
        rows[a] = axis->pairs + config->values[axis->parameter] * axis->count;
    }
    for (size_t i = 0; i < count; i++) {
        parts product = {1, SURPRISE_VARIANCE}, sum = {0};
        for (size_t a = 0; a < similarity->axis_count; a++) {
            parts pair = rows[a][others[i].values[similarity->axes[a].parameter]];
            product *= pair;
            sum += pair;
        }
        results[i] = product[TREND] + product[SURPRISE] + sum[EFFECT];
    }
}

float similarity_variance(const struct similarity *similarity) {
    struct coordinates any = {0};
    float variance;
    similarity_compare(similarity, &any, &any, 1, &variance);
    return variance;
}
