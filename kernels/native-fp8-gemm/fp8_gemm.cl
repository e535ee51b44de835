/* W8A8 block-FP8 GEMM. Scales are applied as tiles are decoded, so any TILE_K suits any block. */
#include "tunefleet-tiles.cl"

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
