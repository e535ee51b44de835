#include "worker/runners/native/operations/operation.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/onednn.h"
#include "worker/runners/native/source.h"

#include <assert.h>
#include <stdio.h>

enum {
    /* Weights are decoded a panel at a time, so that no fp32 copy of them all is needed. */
    PANEL_ELEMENTS = 1 << 23
};

const struct operation *operation_find(const char *name) {
    static const struct operation *const operations[] = {&fp8_gemm_operation, &wna16_gemm_operation,
                                                         &moe_operation};
    for (size_t i = 0; i < ARRAY_LENGTH(operations); i++) {
        if (text_equal(name, operations[i]->name))
            return operations[i];
    }
    return NULL;
}

json_t *operation_definition(const struct operation *operation) {
    char file[64];
    snprintf(file, sizeof file, "%s.json", operation->name);
    json_t *definition = json_loads(source_built_in(file), 0, NULL);
    assert(definition);
    return definition;
}

float *operation_expect(struct tensor *output) {
    free(output->expected);
    output->expected = xcalloc(output->shape.rows * output->shape.columns, sizeof(float));
    return output->expected;
}

static void decode_rows(const struct matrix *matrix, size_t first, size_t count, float *values) {
#pragma omp parallel for if (count * matrix->columns > PARALLEL_ELEMENTS)
    for (size_t i = 0; i < count; i++)
        matrix->decode_row(matrix, first + i, values + i * matrix->columns);
}

float *matrix_decode(const struct matrix *matrix) {
    float *values = xcalloc(matrix->rows * matrix->columns, sizeof *values);
    decode_rows(matrix, 0, matrix->rows, values);
    return values;
}

void matrix_multiply(const float *a, size_t rows, const struct matrix *weights, float *product) {
    size_t height = PANEL_ELEMENTS / weights->columns + 1;
    if (height > weights->rows)
        height = weights->rows;
    float *panel = xcalloc(height * weights->columns, sizeof *panel);
    for (size_t first = 0; first < weights->rows; first += height) {
        size_t count = weights->rows - first < height ? weights->rows - first : height;
        decode_rows(weights, first, count, panel);
        onednn_multiply(rows, count, weights->columns, a, panel, product + first, weights->rows);
    }
    free(panel);
}
