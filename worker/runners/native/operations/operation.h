/* The built-in operations. NAME.json declares an operation's tensors as a manifest would. */
#pragma once

#include "worker/runners/native/cell.h"

struct operation {
    const char *name;
    /* Optional: sets the inputs that are more than independent random values. */
    void (*fill)(struct cell *cell, uint64_t seed);
    /* Computes the outputs' `expected` in fp32, from inputs decoded on the host. */
    void (*reference)(struct cell *cell);
    /* Optional: replaces the comparison of each output with its `expected`. */
    void (*compare)(struct cell *cell, struct comparison *comparison);
};

extern const struct operation fp8_gemm_operation;
extern const struct operation wna16_gemm_operation;
extern const struct operation moe_operation;

const struct operation *operation_find(const char *name);
/* A new reference. */
json_t *operation_definition(const struct operation *operation);

/* A matrix whose rows can be decoded to fp32. */
struct matrix {
    size_t rows;
    size_t columns;
    void (*decode_row)(const struct matrix *matrix, size_t row, float *values);
};

struct fp8_matrix {
    struct matrix matrix;
    const uint8_t *codes;
    const float *scales;
    size_t block_rows;
    size_t block_columns;
};

/* Slice `index` of a tensor that stacks matrices of `rows` rows. */
struct fp8_matrix fp8_matrix_of(const struct tensor *codes, const struct tensor *scales,
                                size_t index, size_t rows, size_t block_rows, size_t block_columns);
/* A new array of all its values. */
float *matrix_decode(const struct matrix *matrix);
/* product = a x weights transposed, where `a` has `rows` rows. */
void matrix_multiply(const float *a, size_t rows, const struct matrix *weights, float *product);
/* Allocates the tensor's `expected`, zeroed. */
float *operation_expect(struct tensor *output);

/* The stored zero point of an output channel's group in a wNa16 cell. */
unsigned wna16_zero_point(const struct cell *cell, size_t row, size_t group);
