#include "worker/runners/native/compare.h"

#include "common/base/memory.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    PATCH = 16
};

/* Sums of squares. */
struct patch {
    double error;
    double norm;
    size_t count;
};

static size_t add_row(const float *actual, const float *expected, size_t columns,
                      struct patch *patches) {
    size_t non_finite = 0;
    for (size_t first = 0; first < columns; first += PATCH) {
        size_t end = first + PATCH < columns ? first + PATCH : columns;
        struct patch patch = patches[first / PATCH];
        for (size_t i = first; i < end; i++) {
            double difference = (double)actual[i] - expected[i];
            if (isfinite(difference)) {
                patch.error += difference * difference;
                patch.norm += (double)expected[i] * expected[i];
            } else {
                non_finite++;
            }
        }
        patch.count += end - first;
        patches[first / PATCH] = patch;
    }
    return non_finite;
}

/* Finite even against a reference of zeros, because JSON has no infinity. */
static double relative(double error, double norm) {
    return error > 0 ? sqrt(fmin(error / fmax(norm, DBL_MIN), 1e18)) : 0;
}

static void summarise(const struct patch *patches, size_t count, struct figures *figures) {
    struct patch total = {0};
    for (size_t i = 0; i < count; i++) {
        total.error += patches[i].error;
        total.norm += patches[i].norm;
        /* Patches that are rightly zero, as under expert parallelism, are not typical. */
        total.count += patches[i].norm > 0 ? patches[i].count : 0;
    }
    figures->relative_l2 = fmax(figures->relative_l2, relative(total.error, total.norm));
    for (size_t i = 0; total.count > 0 && i < count; i++) {
        double typical = total.norm * (double)patches[i].count / (double)total.count;
        figures->worst_patch =
            fmax(figures->worst_patch, relative(patches[i].error, fmax(patches[i].norm, typical)));
    }
}

void compare_tensor(const struct tensor *tensor, const float *expected, const bool *used,
                    struct comparison *comparison) {
    compare_tensor_as(tensor->shape.format, tensor, expected, used, comparison);
}

void compare_tensor_as(enum format type, const struct tensor *tensor, const float *expected,
                       const bool *used, struct comparison *comparison) {
    struct figures *figures = &comparison->of_type[type];
    figures->compared = true;
    size_t rows = tensor->shape.rows;
    size_t columns = tensor->shape.columns;
    if (format_is_integer(tensor->shape.format)) {
        if (memcmp(tensor->host, expected, tensor->shape.bytes) != 0)
            figures->worst_patch = fmax(figures->worst_patch, 1);
        return;
    }
    size_t across = (columns + PATCH - 1) / PATCH;
    size_t bands = (rows + PATCH - 1) / PATCH;
    struct patch *patches = xcalloc(bands * across, sizeof *patches);
    size_t non_finite = 0;
#pragma omp parallel for reduction(+ : non_finite) if (rows * columns > PARALLEL_ELEMENTS)
    for (size_t band = 0; band < bands; band++) {
        float *actual = xcalloc(columns, sizeof *actual);
        for (size_t row = band * PATCH; row < rows && row < (band + 1) * PATCH; row++) {
            if (used && !used[row])
                continue;
            format_decode(tensor->shape.format, tensor->host, row * columns, columns, actual);
            non_finite +=
                add_row(actual, expected + row * columns, columns, patches + band * across);
        }
        free(actual);
    }
    figures->non_finite += non_finite;
    summarise(patches, bands * across, figures);
    free(patches);
}

json_t *comparison_to_json(const struct comparison *comparison) {
    json_t *outputs = json_array();
    for (enum format type = 0; type < FORMAT_COUNT; type++) {
        const struct figures *figures = &comparison->of_type[type];
        if (figures->compared)
            json_array_append_new(
                outputs, json_pack("{ss sf sf sI}", "type", format_name(type), "relative_l2",
                                   figures->relative_l2, "worst_patch", figures->worst_patch,
                                   "non_finite", (json_int_t)figures->non_finite));
    }
    return outputs;
}

bool compare_adopt(struct tensor *tensor, struct error *error) {
    size_t count = tensor->shape.rows * tensor->shape.columns;
    tensor->expected = xrealloc(tensor->expected, count, sizeof(float));
    if (format_is_integer(tensor->shape.format)) {
        /* Kept as bytes, since a float cannot hold every int32. */
        memcpy(tensor->expected, tensor->host, tensor->shape.bytes);
        return true;
    }
    format_decode(tensor->shape.format, tensor->host, 0, count, tensor->expected);
    size_t non_finite = 0;
    size_t zeros = 0;
    for (size_t i = 0; i < count; i++) {
        non_finite += !isfinite(tensor->expected[i]);
        zeros += tensor->expected[i] == 0;
    }
    if (non_finite > 0)
        return error_set(error, ERROR_FAILED, "left %zu values of %s unwritten or not finite",
                         non_finite, tensor->name);
    return zeros < count || error_set(error, ERROR_FAILED, "wrote only zeros to %s", tensor->name);
}
