#include "coordinator/search/vector.h"

#include <math.h>

/* Explicit vectors, since -O2 leaves sums of floats scalar. */
typedef float lanes __attribute__((vector_size(16), aligned(4), may_alias));

enum {
    LANE_COUNT = sizeof(lanes) / sizeof(float),
    BLOCK_LANES = VECTOR_BLOCK / LANE_COUNT,
};

/* Keeps a factor usable where rounding has eaten a row's variance. */
static const float MIN_VARIANCE = 1e-5F;

size_t vector_padded(size_t length) {
    return (length + VECTOR_BLOCK - 1) / VECTOR_BLOCK * VECTOR_BLOCK;
}

float vector_dot(const float *left, const float *right, size_t length) {
    lanes sums = {0};
    size_t i = 0;
    for (; i + LANE_COUNT <= length; i += LANE_COUNT)
        sums += *(const lanes *)(left + i) * *(const lanes *)(right + i);
    float sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; i < length; i++)
        sum += left[i] * right[i];
    return sum;
}

void vector_fill(float *vector, size_t width, float value) {
    for (size_t i = 0; i < width; i += LANE_COUNT)
        *(lanes *)(vector + i) = (lanes){value, value, value, value};
}

void vector_add(float *sum, const float *vector, float factor, size_t width) {
    for (size_t i = 0; i < width; i += LANE_COUNT)
        *(lanes *)(sum + i) += factor * *(const lanes *)(vector + i);
}

void vector_normalise(float *vector, float factor, float *rest, size_t width) {
    for (size_t i = 0; i < width; i += LANE_COUNT) {
        lanes scaled = *(lanes *)(vector + i) *= factor;
        *(lanes *)(rest + i) -= scaled * scaled;
    }
}

void vector_subtract_rows(float *sum, size_t width, const float *rows, size_t stride,
                          const float *weights, size_t count) {
    _Static_assert(BLOCK_LANES == 8, "the loop below holds a block in eight registers");
    for (size_t start = 0; start < width; start += VECTOR_BLOCK) {
        lanes *out = (lanes *)(sum + start);
        lanes a = out[0], b = out[1], c = out[2], d = out[3];
        lanes e = out[4], f = out[5], g = out[6], h = out[7];
        for (size_t i = 0; i < count; i++) {
            const lanes *row = (const lanes *)(rows + i * stride + start);
            float weight = weights[i];
            a -= weight * row[0], b -= weight * row[1], c -= weight * row[2], d -= weight * row[3];
            e -= weight * row[4], f -= weight * row[5], g -= weight * row[6], h -= weight * row[7];
        }
        out[0] = a, out[1] = b, out[2] = c, out[3] = d;
        out[4] = e, out[5] = f, out[6] = g, out[7] = h;
    }
}

void vector_factor_row(float *factor, size_t row) {
    float *last = factor + row * (row + 1) / 2;
    const float *earlier = factor;
    for (size_t i = 0; i < row; earlier += ++i)
        last[i] = (last[i] - vector_dot(earlier, last, i)) / earlier[i];
    last[row] = sqrtf(fmaxf(last[row] - vector_dot(last, last, row), MIN_VARIANCE));
}
