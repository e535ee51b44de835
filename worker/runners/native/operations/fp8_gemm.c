/* c = (a * a_scales) x (b * b_scales) transposed, with one scale a block. */
#include "worker/runners/native/operations/operation.h"

static void decode_row(const struct matrix *matrix, size_t row, float *values) {
    const struct fp8_matrix *fp8 = (const struct fp8_matrix *)matrix;
    size_t blocks = (matrix->columns + fp8->block_columns - 1) / fp8->block_columns;
    const float *scales = fp8->scales + row / fp8->block_rows * blocks;
    format_decode(FORMAT_E4M3, fp8->codes, row * matrix->columns, matrix->columns, values);
    for (size_t block = 0, column = 0; block < blocks; block++) {
        size_t end = block + 1 < blocks ? column + fp8->block_columns : matrix->columns;
        for (; column < end; column++)
            values[column] *= scales[block];
    }
}

struct fp8_matrix fp8_matrix_of(const struct tensor *codes, const struct tensor *scales,
                                size_t index, size_t rows, size_t block_rows,
                                size_t block_columns) {
    size_t scale_rows = (rows + block_rows - 1) / block_rows;
    return (struct fp8_matrix){
        .matrix = {rows, codes->shape.columns, decode_row},
        .codes = (const uint8_t *)codes->host + index * rows * codes->shape.columns,
        .scales = (const float *)scales->host + index * scale_rows * scales->shape.columns,
        .block_rows = block_rows,
        .block_columns = block_columns,
    };
}

static void reference(struct cell *cell) {
    size_t rows = cell_size(cell, "M");
    size_t block_k = cell_size(cell, "block_k");
    struct fp8_matrix a =
        fp8_matrix_of(cell_tensor(cell, "a"), cell_tensor(cell, "a_scales"), 0, rows, 1, block_k);
    struct fp8_matrix b = fp8_matrix_of(cell_tensor(cell, "b"), cell_tensor(cell, "b_scales"), 0,
                                        cell_size(cell, "N"), cell_size(cell, "block_n"), block_k);
    float *activations = matrix_decode(&a.matrix);
    matrix_multiply(activations, rows, &b.matrix, operation_expect(cell_tensor(cell, "c")));
    free(activations);
}

const struct operation fp8_gemm_operation = {.name = "fp8-gemm", .reference = reference};
