/* c = a x weights transposed, with weights in the compressed-tensors pack-quantized layout. */
#include "common/base/memory.h"
#include "worker/runners/native/operations/operation.h"

struct packed_matrix {
    struct matrix matrix;
    const struct cell *cell;
};

/* Values fill each 32-bit word from its lowest bit up; words of one run lie `stride` apart. */
static unsigned unpack(const uint32_t *words, size_t stride, size_t index, size_t bits) {
    return words[index * bits / 32 * stride] >> (index * bits % 32) & ((1U << bits) - 1);
}

unsigned wna16_zero_point(const struct cell *cell, size_t row, size_t group) {
    size_t bits = cell_size(cell, "bits");
    if (!cell_size(cell, "zero_points"))
        return 1U << (bits - 1);
    const struct tensor *points = cell_tensor(cell, "weight_zero_point");
    return unpack((const uint32_t *)points->host + group, points->shape.columns, row, bits);
}

static size_t group_width(const struct cell *cell) {
    size_t group_size = cell_size(cell, "group_size");
    return group_size ? group_size : cell_size(cell, "K");
}

static void decode_row(const struct matrix *matrix, size_t row, float *values) {
    const struct cell *cell = ((const struct packed_matrix *)matrix)->cell;
    const struct tensor *packed = cell_tensor(cell, "weight_packed");
    const struct tensor *scale = cell_tensor(cell, "weight_scale");
    const uint32_t *words = (const uint32_t *)packed->host + row * packed->shape.columns;
    const int32_t *g_idx =
        cell_size(cell, "g_idx") ? cell_tensor(cell, "weight_g_idx")->host : NULL;
    size_t bits = cell_size(cell, "bits");
    size_t width = group_width(cell);
    size_t groups = scale->shape.columns;

    float *scales = xcalloc(2 * groups, sizeof *scales);
    float *points = scales + groups;
    format_decode(scale->shape.format, scale->host, row * groups, groups, scales);
    for (size_t group = 0; group < groups; group++)
        points[group] = (float)wna16_zero_point(cell, row, group);
    for (size_t k = 0; k < matrix->columns; k++) {
        size_t group = g_idx ? (size_t)g_idx[k] : k / width;
        values[k] = ((float)unpack(words, 1, k, bits) - points[group]) * scales[group];
    }
    free(scales);
}

/* Activation ordering deals the columns out to groups of equal size. */
static void fill(struct cell *cell, uint64_t seed) {
    struct tensor *tensor = cell_tensor(cell, "weight_g_idx");
    int32_t *groups = tensor->host;
    struct rng rng = tensor_rng(tensor->name, seed);
    size_t width = group_width(cell);
    for (size_t k = 0; k < tensor->shape.columns; k++) {
        size_t other = rng_below(&rng, k + 1);
        groups[k] = groups[other];
        groups[other] = (int32_t)(k / width);
    }
}

static void reference(struct cell *cell) {
    const struct tensor *a = cell_tensor(cell, "a");
    size_t count = a->shape.rows * a->shape.columns;
    float *activations = xcalloc(count, sizeof *activations);
    format_decode(a->shape.format, a->host, 0, count, activations);
    struct packed_matrix weights = {{cell_size(cell, "N"), cell_size(cell, "K"), decode_row}, cell};
    matrix_multiply(activations, a->shape.rows, &weights.matrix,
                    operation_expect(cell_tensor(cell, "c")));
    free(activations);
}

const struct operation wna16_gemm_operation = {
    .name = "wna16-gemm", .fill = fill, .reference = reference};
