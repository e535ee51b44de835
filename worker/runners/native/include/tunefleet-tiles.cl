/* The core of a tiled GEMM. A work-group decodes TILE_K columns of both operands into local
 * memory, K-major, and each work-item accumulates WORK_M x WORK_N outputs in registers.
 * The work-group is one-dimensional, with TILE_M / WORK_M * TILE_N / WORK_N items. */
#include "tunefleet-order.cl"

typedef TF_PASTE(float, WORK_N) tile_vector;

#define TILE_VECTORS (TILE_N / WORK_N)

#define TILE_DECLARE(a_tile, b_tile, sums)                                                         \
    __local float a_tile[TILE_K * TILE_M] __attribute__((aligned(64)));                            \
    __local float b_tile[TILE_K * TILE_N] __attribute__((aligned(64)));                            \
    tile_vector sums[WORK_M];                                                                      \
    _Pragma("unroll") for (int i = 0; i < WORK_M; i++) sums[i] = 0.0f

/* Shares out the chunks of a tile. A chunk is 8 consecutive columns of one row. */
#define TILE_FOR_CHUNKS(chunk, rows)                                                               \
    for (int chunk = get_local_id(0); chunk < (rows) * (TILE_K / 8); chunk += TF_LOCAL_0)

TF_INLINE void tile_put(__local float *tile, int rows, int chunk, float8 values) {
    __local float *target = tile + chunk / rows * 8 * rows + chunk % rows;
    target[0] = values.s0;
    target[rows] = values.s1;
    target[2 * rows] = values.s2;
    target[3 * rows] = values.s3;
    target[4 * rows] = values.s4;
    target[5 * rows] = values.s5;
    target[6 * rows] = values.s6;
    target[7 * rows] = values.s7;
}

/* Columns k to k + 7 of a block-FP8 row, scaled, and zero from column K on. */
TF_INLINE float8 tile_read_fp8(__global const uchar *row, __global const float *scales, int k,
                               int K, int block_k) {
    if (k >= K)
        return 0.0f;
#if K_ALIGNED
    uchar8 codes = *(__global const uchar8 *)(row + k);
#else
    uchar bytes[8];
    for (int i = 0; i < 8; i++)
        bytes[i] = k + i < K ? row[k + i] : 0;
    uchar8 codes = vload8(0, bytes);
#endif
    return tf_from_e4m3x8(codes) * scales[k / block_k];
}

/* The first of this work-item's rows and columns within the tile. */
TF_INLINE int tile_row(void) {
    return (int)get_local_id(0) / TILE_VECTORS * WORK_M;
}

TF_INLINE int tile_column(void) {
    return (int)get_local_id(0) % TILE_VECTORS * WORK_N;
}

TF_INLINE void tile_accumulate(__local const float *a_tile, __local const float *b_tile,
                               tile_vector *sums) {
    __local const float *a = a_tile + tile_row();
    __local const tile_vector *b = (__local const tile_vector *)(b_tile + tile_column());
#pragma unroll 4
    for (int k = 0; k < TILE_K; k++) {
        tile_vector weights = b[k * TILE_VECTORS];
#pragma unroll
        for (int i = 0; i < WORK_M; i++)
            sums[i] += a[k * TILE_M + i] * weights;
    }
}

/* Stores what lies inside a row of N values. */
TF_INLINE void tile_store(__global ushort *row, int column, int N, tile_vector sum) {
    float values[WORK_N];
    TF_PASTE(vstore, WORK_N)(sum, 0, values);
    int count = min(WORK_N, N - column);
#pragma unroll 1
    for (int j = 0; j < count; j++)
        tf_store16(row, column + j, values[j]);
}

TF_INLINE void tile_store_all(__global ushort *c, int2 origin, int M, int N,
                              const tile_vector *sums) {
#pragma unroll
    for (int i = 0; i < WORK_M; i++) {
        int m = origin.x + tile_row() + i;
        if (m < M)
            tile_store(c + (size_t)m * N, origin.y + tile_column(), N, sums[i]);
    }
}
