/* Both GEMMs of the layer. Slot s reads row s / share of `a` and writes row s of `c`. */
#include "tunefleet-xmx.cl"

#if USE_XMX

/* A tile's rows lie anywhere in `a`, so only the weights come by block loads. */
XMX_KERNEL void expert_gemm(__global const uchar *a, __global const float *a_scales,
                            __global const uchar *w, __global const float *w_scales,
                            __global const float *topk_weights, __global const int *tile_experts,
                            __global const int *tile_rows, __global ushort *c, int N, int K,
                            int block_n, int block_k, int share, int weighted) {
    XMX_DECLARE(totals, shared);
    int tiles_n = (N + TILE_N - 1) / TILE_N;
    int tile = (int)get_group_id(0) / tiles_n;
    int first_n = (int)get_group_id(0) % tiles_n * TILE_N + xmx_place().y;
    int expert = tile_experts[tile];
    __global const int *slots = tile_rows + tile * TILE_M + xmx_place().x;
    int blocks = (K + block_k - 1) / block_k, scale_rows = (N + block_n - 1) / block_n;
    /* One surface for all experts, since an expert's first byte need not be aligned. */
    struct surface weights = {w, K, (expert + 1) * N};
    int rows[XMX_ROW_SCALES], w_rows[WORK_N];
    XMX_EACH(i, XMX_ROW_SCALES) rows[i] = max(slots[xmx_column(0, i) % WORK_M], 0) / share;
    XMX_EACH(j, WORK_N)
    w_rows[j] = (expert * scale_rows + min(xmx_column(first_n, j), N - 1) / block_n) * blocks;

    XMX_FOR_TURNS(k, expert < 0 ? 0 : K) {
        float sums[XMX_SUMS] = {0}, row_scales[XMX_ROW_SCALES], column_scales[WORK_N];
        int block = min(k / block_k, blocks - 1);
        xmx_prefetch(weights, k, TILE_K, expert * N + first_n);
        XMX_EACH(i, XMX_ROW_SCALES)
        row_scales[i] = a_scales[rows[i] * blocks + block] * XMX_E4M3_FACTOR;
        XMX_EACH(j, WORK_N) column_scales[j] = w_scales[w_rows[j] + block];
        XMX_EACH(step, TILE_K / 32) {
            /* Past K a row repeats its last codes, which meet zeros. */
            int column = min(k + 32 * step + 2 * (int)get_sub_group_local_id(), K - 2);
            short codes[WORK_M];
            XMX_EACH(i, WORK_M) {
                size_t row = sub_group_broadcast(rows[i / 16], i % 16);
                codes[i] = *(__global const short *)(a + row * K + column);
            }
            xmx_multiply_e4m3(codes, weights, k + 32 * step, expert * N + first_n, sums);
        }
        xmx_add_scaled(sums, row_scales, column_scales, totals);
    }

    bool has_result = xmx_gather(totals, shared);
    XMX_EACH(i, WORK_M) {
        if (has_result && slots[i] >= 0)
            xmx_store_row(c + (size_t)slots[i] * N, first_n, N, totals, i,
                          weighted ? topk_weights[slots[i]] : 1.0f);
    }
}

#else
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

#endif
