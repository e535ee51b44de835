/* oneDNN, opened at run time: any version for the fp32 reference, and 3.6 or later as the vendor's
 * baseline. Debian 12's headers are those of version 2, so the part of 3's ABI in use stands here.
 */
#pragma once

#include "worker/runners/native/backend.h"

#include <stddef.h>

typedef int dnnl_status;
typedef int64_t dnnl_sizes[12];

enum {
    DNNL_SUCCESS = 0,
    DNNL_OUT_OF_MEMORY = 1,
    DNNL_CPU = 1,
    DNNL_GPU = 2,
    DNNL_IN_ORDER = 1,
    DNNL_PROFILING = 4,
    DNNL_PROFILED_NANOSECONDS = 1,
    DNNL_ROW_MAJOR = 3,
    DNNL_COLUMN_MAJOR = 14,
    DNNL_ARG_SRC = 1,
    DNNL_ARG_DST = 17,
    DNNL_ARG_WEIGHTS = 33,
    DNNL_ARG_SCALES = 4096,
    DNNL_ARG_ZERO_POINTS = 8192,
};

enum dnnl_type {
    DNNL_F16 = 1,
    DNNL_BF16 = 2,
    DNNL_F32 = 3,
    DNNL_U8 = 6,
    DNNL_E4M3 = 10,
    DNNL_U4 = 12,
};

enum dnnl_math {
    DNNL_MATH_STRICT,
    DNNL_MATH_BF16,
    DNNL_MATH_F16,
};

#define DNNL_ALLOCATE ((void *)UINTPTR_MAX)

struct dnnl_argument {
    int kind;
    void *memory;
};

/* Each without its prefix, dnnl_. Every object is an opaque pointer. */
#define ONEDNN_FUNCTIONS(X)                                                                        \
    X(const int *, version, void)                                                                  \
    X(const char *, status2str, dnnl_status)                                                       \
    X(dnnl_status, sgemm, char, char, int64_t, int64_t, int64_t, float, const float *, int64_t,    \
      const float *, int64_t, float, float *, int64_t)                                             \
    X(dnnl_status, engine_create, void **, int, size_t)                                            \
    X(size_t, engine_get_count, int)                                                               \
    X(dnnl_status, engine_destroy, void *)                                                         \
    X(dnnl_status, stream_create, void **, void *, unsigned)                                       \
    X(dnnl_status, stream_wait, void *)                                                            \
    X(dnnl_status, stream_destroy, void *)                                                         \
    X(dnnl_status, reset_profiling, void *)                                                        \
    X(dnnl_status, query_profiling_data, void *, int, int *, uint64_t *)                           \
    X(dnnl_status, memory_desc_create_with_tag, void **, int, const int64_t *, enum dnnl_type,     \
      int)                                                                                         \
    X(size_t, memory_desc_get_size, void *)                                                        \
    X(dnnl_status, memory_desc_destroy, void *)                                                    \
    X(dnnl_status, memory_create, void **, void *, void *, void *)                                 \
    X(dnnl_status, memory_map_data, void *, void **)                                               \
    X(dnnl_status, memory_unmap_data, void *, void *)                                              \
    X(dnnl_status, memory_destroy, void *)                                                         \
    X(dnnl_status, primitive_attr_create, void **)                                                 \
    X(dnnl_status, primitive_attr_set_scales, void *, int, int, int, const int64_t *,              \
      enum dnnl_type)                                                                              \
    X(dnnl_status, primitive_attr_set_zero_points, void *, int, int, int, const int64_t *,         \
      enum dnnl_type)                                                                              \
    X(dnnl_status, primitive_attr_set_fpmath_mode_v2, void *, enum dnnl_math, int)                 \
    X(dnnl_status, primitive_attr_destroy, void *)                                                 \
    X(dnnl_status, matmul_primitive_desc_create, void **, void *, void *, void *, void *, void *,  \
      void *)                                                                                      \
    X(dnnl_status, primitive_desc_destroy, void *)                                                 \
    X(dnnl_status, primitive_create, void **, void *)                                              \
    X(dnnl_status, primitive_execute, void *, void *, int, const struct dnnl_argument *)           \
    X(dnnl_status, primitive_destroy, void *)

/* NULL where the library that was found lacks one. */
extern struct onednn {
#define ONEDNN_DECLARE(result, name, ...) result (*(name))(__VA_ARGS__);
    ONEDNN_FUNCTIONS(ONEDNN_DECLARE)
} dnnl;

/* Opens the one under $TUNEFLEET_ONEDNN, or else the system's. The rest needs this first. */
MUST_CHECK bool onednn_open(struct fault *fault);

/* "2.6.3". The caller frees. */
char *onednn_version(void);

/* Whether it has a matmul with scales by block or group, on the CPU or on an Intel card. If not,
 * the fault says how to get one that has. */
MUST_CHECK bool onednn_has_baseline(bool on_card, struct fault *fault);

/* c = a x b transposed. `a` is [m, k], `b` is [n, k], and rows of `c` lie `stride` apart. */
void onednn_multiply(size_t m, size_t n, size_t k, const float *a, const float *b, float *c,
                     size_t stride);
