/* Both GEMMs of the layer. Slot s reads row s / share of `a` and writes row s of `c`. */
#include "tunefleet-tiles.cl"

TF_KERNEL void expert_gemm(__global const uchar *a, __global const float *a_scales,
                           __global const uchar *w, __global const float *w_scales,
                           __global const float *topk_weights, __global const int *tile_experts,
                           __global const int *tile_rows, __global ushort *c, int N, int K,
                           int block_n, int block_k, int share, int weighted) {
    TILE_DECLARE(a_tile, b_tile, sums);
    int tiles_n = (N + TILE_N - 1) / TILE_N;
    int tile = (int)get_group_id(0) / tiles_n;
    int first_n = (int)get_group_id(0) % tiles_n * TILE_N;
    int expert = tile_experts[tile];
    __global const int *slots = tile_rows + tile * TILE_M;
    size_t blocks = (K + block_k - 1) / block_k;
    size_t scale_rows = (N + block_n - 1) / block_n;

    int depth = expert < 0 ? 0 : K;
    for (int k = 0; k < depth; k += TILE_K) {
        TILE_FOR_CHUNKS(chunk, TILE_M) {
            size_t m = max(slots[chunk % TILE_M], 0) / share;
            tile_put(a_tile, TILE_M, chunk,
                     tile_read_fp8(a + m * K, a_scales + m * blocks, k + chunk / TILE_M * 8, K,
                                   block_k));
        }
        TILE_FOR_CHUNKS(chunk, TILE_N) {
            int n = min(first_n + chunk % TILE_N, N - 1);
            tile_put(b_tile, TILE_N, chunk,
                     tile_read_fp8(w + ((size_t)expert * N + n) * K,
                                   w_scales + (expert * scale_rows + n / block_n) * blocks,
                                   k + chunk / TILE_N * 8, K, block_k));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        tile_accumulate(a_tile, b_tile, sums);
        barrier(CLK_LOCAL_MEM_FENCE);
    }

#pragma unroll
    for (int i = 0; i < WORK_M; i++) {
        int slot = slots[tile_row() + i];
        if (slot >= 0)
            tile_store(c + (size_t)slot * N, first_n + tile_column(), N,
                       weighted ? sums[i] * topk_weights[slot] : sums[i]);
    }
}
