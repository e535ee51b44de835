/* Weight-only GEMM on the compressed-tensors pack-quantized layout. Weights are packed along K and
 * zero points along N, both from the lowest bit up and offset by 2^(BITS - 1). */
#include "tunefleet-xmx.cl"

#define PER_WORD (32 / BITS)
#define MASK ((1u << BITS) - 1)

TF_INLINE float read_zero_point(__global const uint *zero_points, int n, int group, size_t groups) {
#if ZERO_POINTS
    return zero_points[n / PER_WORD * groups + group] >> n % PER_WORD * BITS & MASK;
#else
    return 1 << (BITS - 1);
#endif
}

#if USE_XMX

#define LOAD_COLUMNS (8 * PER_WORD)

/* Whole numbers below 256 are exact in both 16-bit types, so their bits need only be moved. */
TF_INLINE uint8 narrow(float8 values) {
#ifdef TF_FLOAT16
    uint8 bits = as_uint8(values * 0x1p-112f);
    return bits >> 16 & 0x8000u | bits >> 13 & 0x7fffu;
#else
    return as_uint8(values) >> 16;
#endif
}

/* The 16 weights from column `first` of a block load, less their zero point. */
TF_INLINE uint8 unpack(uint8 loaded, int first, float zero_point) {
    uint words[8];
    float values[16];
    vstore8(loaded, 0, words);
    XMX_EACH(i, 16) values[i] = words[(first + i) / PER_WORD] >> i % PER_WORD * BITS & MASK;
    float16 weights = vload16(0, values) - zero_point;
    return narrow(weights.even) | narrow(weights.odd) << 16;
}

XMX_KERNEL void wna16_gemm(__global const ushort *a, __global const uint *packed,
                           __global const ushort *scales, __global const uint *zero_points,
                           __global const int *g_idx, __global ushort *c, int M, int N, int K,
                           int group_size, int band) {
    XMX_DECLARE(totals, shared);
    int2 first = tile_origin(M, N, band) + xmx_place();
    size_t groups = (K + group_size - 1) / group_size;
    struct surface inputs = {a, 2 * K, M}, weights = {packed, K / 8 * BITS, N};

    XMX_FOR_TURNS(k, K) {
        float sums[XMX_SUMS] = {0}, points[WORK_N], factors[WORK_N];
        uint8 loaded[WORK_N];
        int group = min(k / group_size, (int)groups - 1);
        xmx_prefetch(weights, k / 8 * BITS, TILE_K / 8 * BITS, first.y);
        XMX_EACH(j, WORK_N) {
            int n = min(xmx_column(first.y, j), N - 1);
            points[j] = read_zero_point(zero_points, n, group, groups);
            factors[j] = tf_load16(scales, n * groups + group);
        }
        XMX_EACH(step, TILE_K / 16) {
            short values[WORK_M];
            int within = 16 * step % LOAD_COLUMNS;
            xmx_read_values(inputs, k + 16 * step, first.x, values);
            XMX_EACH(j, WORK_N) {
                if (within == 0)
                    loaded[j] =
                        xmx_read_weights(weights, (k + 16 * step) / 8 * BITS, first.y + 16 * j);
                xmx_multiply(values, unpack(loaded[j], within, points[j]), TF_IS_BFLOAT16,
                             sums + j * WORK_M);
            }
        }
        XMX_EACH(i, XMX_SUMS) totals[i] += sums[i] * factors[i / WORK_M];
    }
    xmx_store_all(c, first, M, N, totals, shared);
}

#else
#include "tunefleet-tiles.cl"

TF_INLINE float8 read_activations(__global const ushort *row, int k, int K) {
    if (k >= K)
        return 0.0f;
#if K_ALIGNED && defined(TF_FLOAT16)
    return vloada_half8(0, (__global const half *)(row + k));
#elif K_ALIGNED
    return as_float8(convert_uint8(*(__global const ushort8 *)(row + k)) << 16);
#else
    float values[8];
    for (int i = 0; i < 8; i++)
        values[i] = k + i < K ? tf_load16(row, k + i) : 0.0f;
    return vload8(0, values);
#endif
}

/* Columns k to k + 7 as stored. Past K they hold any value, since the activations are zero. */
TF_INLINE float8 read_stored(__global const uint *row, int k, int K) {
    uint low = row[k / PER_WORD];
#if BITS == 4
    return convert_float8((uint8)(low) >> (uint8)(0, 4, 8, 12, 16, 20, 24, 28) & MASK);
#else
    uint high = k + PER_WORD < K ? row[k / PER_WORD + 1] : 0;
    return convert_float8(as_uchar8((uint2)(low, high)));
#endif
}

TF_INLINE float8 read_weights(__global const uint *packed, __global const ushort *scales,
                              __global const uint *zero_points, __global const int *g_idx, int n,
                              int k, int K, int group_size) {
    if (k >= K)
        return 0.0f;
    size_t groups = (K + group_size - 1) / group_size;
    float8 stored = read_stored(packed + (size_t)n * ((K + PER_WORD - 1) / PER_WORD), k, K);
#if G_IDX
    float points[8];
    float factors[8];
#pragma unroll
    for (int i = 0; i < 8; i++) {
        int group = g_idx[min(k + i, K - 1)];
        points[i] = read_zero_point(zero_points, n, group, groups);
        factors[i] = tf_load16(scales, n * groups + group);
    }
    return (stored - vload8(0, points)) * vload8(0, factors);
#else
    int group = k / group_size;
    return (stored - read_zero_point(zero_points, n, group, groups)) *
           tf_load16(scales, n * groups + group);
#endif
}

TF_KERNEL void wna16_gemm(__global const ushort *a, __global const uint *packed,
                          __global const ushort *scales, __global const uint *zero_points,
                          __global const int *g_idx, __global ushort *c, int M, int N, int K,
                          int group_size, int band) {
    TILE_DECLARE(a_tile, b_tile, sums);
    int2 origin = tile_origin(M, N, band);

    for (int k = 0; k < K; k += TILE_K) {
        TILE_FOR_CHUNKS(chunk, TILE_M) {
            size_t m = min(origin.x + chunk % TILE_M, M - 1);
            tile_put(a_tile, TILE_M, chunk, read_activations(a + m * K, k + chunk / TILE_M * 8, K));
        }
        TILE_FOR_CHUNKS(chunk, TILE_N) {
            int n = min(origin.y + chunk % TILE_N, N - 1);
            tile_put(b_tile, TILE_N, chunk,
                     read_weights(packed, scales, zero_points, g_idx, n, k + chunk / TILE_N * 8, K,
                                  group_size));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        tile_accumulate(a_tile, b_tile, sums);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    tile_store_all(c, origin, M, N, sums);
}

#endif
