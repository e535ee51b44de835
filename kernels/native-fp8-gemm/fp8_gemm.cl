/* W8A8 block-FP8 GEMM, on Intel's matrix engines or on any device. */
#include "tunefleet-xmx.cl"

#if USE_XMX

XMX_KERNEL void fp8_gemm(__global const uchar *a, __global const float *a_scales,
                         __global const uchar *b, __global const float *b_scales,
                         __global ushort *c, int M, int N, int K, int block_n, int block_k,
                         int band) {
    XMX_DECLARE(totals, shared);
    int2 first = tile_origin(M, N, band) + xmx_place();
    int blocks = (K + block_k - 1) / block_k;
    struct surface inputs = {a, K, M}, weights = {b, K, N};
    int a_rows[XMX_ROW_SCALES], b_rows[WORK_N];
    XMX_EACH(i, XMX_ROW_SCALES) a_rows[i] = min(xmx_column(first.x, i), M - 1) * blocks;
    XMX_EACH(j, WORK_N) b_rows[j] = min(xmx_column(first.y, j), N - 1) / block_n * blocks;

    XMX_FOR_TURNS(k, K) {
        float sums[XMX_SUMS] = {0}, row_scales[XMX_ROW_SCALES], column_scales[WORK_N];
        int block = min(k / block_k, blocks - 1);
        xmx_prefetch(weights, k, TILE_K, first.y);
        XMX_EACH(i, XMX_ROW_SCALES) row_scales[i] = a_scales[a_rows[i] + block] * XMX_E4M3_FACTOR;
        XMX_EACH(j, WORK_N) column_scales[j] = b_scales[b_rows[j] + block];
        XMX_EACH(step, TILE_K / 32) {
            short codes[WORK_M];
            xmx_read_codes(inputs, k + 32 * step, first.x, codes);
            xmx_multiply_e4m3(codes, weights, k + 32 * step, first.y, sums);
        }
        xmx_add_scaled(sums, row_scales, column_scales, totals);
    }
    xmx_store_all(c, first, M, N, totals, shared);
}

#else
#include "tunefleet-tiles.cl"

/* Scales are applied as tiles are decoded, so any TILE_K suits any block. */
TF_KERNEL void fp8_gemm(__global const uchar *a, __global const float *a_scales,
                        __global const uchar *b, __global const float *b_scales, __global ushort *c,
                        int M, int N, int K, int block_n, int block_k, int band) {
    TILE_DECLARE(a_tile, b_tile, sums);
    int2 origin = tile_origin(M, N, band);
    size_t blocks = (K + block_k - 1) / block_k;

    for (int k = 0; k < K; k += TILE_K) {
        /* Rows past the edge repeat the last one. Their sums are never stored. */
        TILE_FOR_CHUNKS(chunk, TILE_M) {
            size_t m = min(origin.x + chunk % TILE_M, M - 1);
            tile_put(a_tile, TILE_M, chunk,
                     tile_read_fp8(a + m * K, a_scales + m * blocks, k + chunk / TILE_M * 8, K,
                                   block_k));
        }
        TILE_FOR_CHUNKS(chunk, TILE_N) {
            int n = min(origin.y + chunk % TILE_N, N - 1);
            tile_put(b_tile, TILE_N, chunk,
                     tile_read_fp8(b + (size_t)n * K, b_scales + n / block_n * blocks,
                                   k + chunk / TILE_N * 8, K, block_k));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        tile_accumulate(a_tile, b_tile, sums);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    tile_store_all(c, origin, M, N, sums);
}

#endif
