/* c = a x b transposed on the matrix engines, for rows of 64 E4M3 codes and with no scales.
 * It reads past the rows' ends, and stores whole tiles. */
#define XMX 1
#define XMX_FITS 1
#define TILE_M 8
#define TILE_N 16
#define TILE_K 96
#define WORK_M 8
#define WORK_N 1
#define SPLIT_K 1
#include "tunefleet-xmx.cl"

#if !USE_XMX
#error "this compiler or card lacks Intel's matrix and 2D block extensions"
#endif

XMX_KERNEL void multiply(__global const uchar *a, __global const uchar *b, __global float *c, int M,
                         int N, int pitch) {
    int m = get_group_id(0) * TILE_M, n = get_group_id(1) * TILE_N;
    float sums[XMX_SUMS] = {0};
    for (int k = 0; k < TILE_K; k += 32) {
        short codes[WORK_M];
        xmx_read_codes((struct surface){a, 64, M}, k, m, codes);
        xmx_multiply_e4m3(codes, (struct surface){b, 64, N}, k, n, sums);
    }
    XMX_EACH(i, WORK_M) c[(m + i) * pitch + xmx_column(n, 0)] = sums[i] * XMX_E4M3_FACTOR;
}
