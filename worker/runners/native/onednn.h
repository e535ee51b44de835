/* oneDNN, as the fp32 reference. */
#pragma once

#include <stddef.h>

/* "2.6.3". The caller frees. */
char *onednn_version(void);
/* c = a x b transposed. `a` is [m, k], `b` is [n, k], and rows of `c` lie `stride` apart. */
void onednn_multiply(size_t m, size_t n, size_t k, const float *a, const float *b, float *c,
                     size_t stride);
