/* The float loops in which the search spends its time. */
#pragma once

#include <stddef.h>

enum {
    VECTOR_BLOCK = 32
};

/* Rounds a length up to whole blocks. */
size_t vector_padded(size_t length);
float vector_dot(const float *left, const float *right, size_t length);
/* From here on, `width` is whole blocks. */
void vector_fill(float *vector, size_t width, float value);
/* sum += factor * vector */
void vector_add(float *sum, const float *vector, float factor, size_t width);
/* Multiplies the vector by the factor, and subtracts the squares of the result from `rest`. */
void vector_normalise(float *vector, float factor, float *rest, size_t width);
/* Subtracts weights[i] times row i from `sum`. Rows lie `stride` apart. */
void vector_subtract_rows(float *sum, size_t width, const float *rows, size_t stride,
                          const float *weights, size_t count);
/* Row `row` of a Cholesky factor, in place: it comes in as covariances with the earlier rows and,
 * last, its own variance. Rows are packed, so that row i starts at i * (i + 1) / 2. */
void vector_factor_row(float *factor, size_t row);
