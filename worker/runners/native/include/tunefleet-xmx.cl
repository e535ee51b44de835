/* The core of a GEMM on Intel's matrix engines. A sub-group of 16 makes WORK_M rows of
 * 16 * WORK_N outputs, of which a work-item holds every 16th column. For small batches, SPLIT_K
 * sub-groups share those outputs and take turns at TILE_K columns of the operands.
 *
 * Defines USE_XMX. It is 0 without XMX and XMX_FITS, and for an Intel GPU or compiler that lacks
 * the extensions: the kernel then takes its portable path. A CPU emulates them. */
#include "tunefleet-order.cl"

#if defined(cl_intel_subgroup_matrix_multiply_accumulate) && defined(cl_intel_subgroup_2d_block_io)
#define USE_XMX (XMX && XMX_FITS)
#define XMX_UNROLL _Pragma("unroll")
#elif XMX && XMX_FITS && !defined(__SPIR__)
#define USE_XMX 1
#define XMX_UNROLL _Pragma("nounroll") /* PoCL takes seconds over each sub-group call that it sees */
#include "tunefleet-xmx-emulation.cl"
#elif SPLIT_K > 1
#error "SPLIT_K needs Intel's matrix and 2D block extensions, which this compiler or card lacks"
#else
#define USE_XMX 0
#endif

#if USE_XMX

#define XMX_KERNEL __attribute__((intel_reqd_sub_group_size(16))) TF_KERNEL
#define XMX_EACH(index, count) XMX_UNROLL for (int index = 0; index < (count); index++)
#define XMX_ACROSS (TILE_N / (16 * WORK_N))
#define XMX_PLACES (TILE_M / WORK_M * XMX_ACROSS)
#define XMX_SUMS (WORK_M * WORK_N) /* a work-item's, by column and then row */

/* One instruction takes up to eight rows. */
#if WORK_M == 1
#define XMX_ROWS 1
#define XMX_GET(values) (*(values))
#define XMX_PUT(vector, values) (*(values) = (vector))
#else
#if WORK_M < 8
#define XMX_ROWS WORK_M
#else
#define XMX_ROWS 8
#endif
#define XMX_GET(values) TF_PASTE(vload, XMX_ROWS)(0, values)
#define XMX_PUT(vector, values) TF_PASTE(vstore, XMX_ROWS)(vector, 0, values)
#endif

/* A row-major matrix for block loads, which give zeros outside it. Its address is a multiple of
 * 64, and a row has at least 64 bytes and a multiple of 16. */
struct surface {
    __global const void *base;
    int row_bytes, rows;
};
#define XMX_SURFACE(s) (__global void *)(s).base, (s).row_bytes, (s).rows, (s).row_bytes

/* This sub-group's first row (x) and column (y) within the tile. */
TF_INLINE int2 xmx_place(void) {
    int place = get_sub_group_id() % XMX_PLACES;
    return (int2)(place / XMX_ACROSS * WORK_M, place % XMX_ACROSS * 16 * WORK_N);
}

TF_INLINE int xmx_slice(void) {
    return SPLIT_K == 1 ? 0 : get_sub_group_id() / XMX_PLACES;
}

/* The output column of this work-item's j-th sums, where its sub-group starts at `first`. */
TF_INLINE int xmx_column(int first, int j) {
    return first + 16 * j + get_sub_group_local_id();
}

/* Every slice takes as many turns; one that starts past K multiplies zeros. */
#define XMX_FOR_TURNS(k, K)                                                                        \
    for (int turn = 0, k = xmx_slice() * TILE_K; turn < (K);                                       \
         turn += SPLIT_K * TILE_K, k += SPLIT_K * TILE_K)

/* 32 bytes of WORK_M rows, two bytes of each for a work-item. */
TF_INLINE void xmx_read_codes(struct surface from, int byte, int row, short *values) {
    TF_PASTE(TF_PASTE(intel_sub_group_2d_block_read_8b_, WORK_M), r32x1c)
    (XMX_SURFACE(from), (int2)(byte, row), (ushort *)values);
}

TF_INLINE void xmx_read_values(struct surface from, int column, int row, short *values) {
    TF_PASTE(TF_PASTE(intel_sub_group_2d_block_read_16b_, WORK_M), r16x1c)
    (XMX_SURFACE(from), (int2)(column, row), (ushort *)values);
}

/* 32 bytes of 16 rows, a row for each work-item. */
TF_INLINE uint8 xmx_read_weights(struct surface from, int byte, int row) {
    uint words[8];
    intel_sub_group_2d_block_read_transpose_32b_16r8x1c(XMX_SURFACE(from), (int2)(byte / 4, row),
                                                        words);
    return vload8(0, words);
}

/* Asks for the weights of the turn that lies PREFETCH ahead of the one at `byte`. */
TF_INLINE void xmx_prefetch(struct surface from, int byte, int turn_bytes, int row) {
#if PREFETCH
    int ahead = byte + PREFETCH * SPLIT_K * turn_bytes;
    XMX_EACH(j, WORK_N) XMX_EACH(line, (turn_bytes + 63) / 64) {
        intel_sub_group_2d_block_prefetch_8b_16r32x2c(XMX_SURFACE(from),
                                                      (int2)(ahead + 64 * line, row + 16 * j));
    }
#endif
}

/* sums += a x b, for WORK_M rows of 16 values and one column of this work-item. */
TF_INLINE void xmx_multiply(const short *a, uint8 b, bool bfloat, float *sums) {
    XMX_EACH(i, WORK_M / XMX_ROWS) {
        const short *rows = a + i * XMX_ROWS;
        float *part = sums + i * XMX_ROWS;
        if (bfloat)
            XMX_PUT(intel_sub_group_bf16_bf16_matrix_mad_k16(XMX_GET(rows), as_int8(b),
                                                             XMX_GET(part)),
                    part);
        else
            XMX_PUT(intel_sub_group_f16_f16_matrix_mad_k16(XMX_GET(rows), as_int8(b),
                                                           XMX_GET(part)),
                    part);
    }
}

/* The engines have no FP8. An E4M3 code in the high byte of 16 bits becomes the half of 1/256 of
 * its value, once all but its sign has moved down one place. Then only a NaN's code carries into
 * the exponent's top bit, which makes the half a NaN too. */
TF_INLINE short xmx_half_of(short code) {
    short moved = code >> 1 & (short)0xbf80;
    return bitselect(moved, (short)(moved + 0x80), (short)0x4000);
}

TF_INLINE uint8 xmx_halves_of(uint8 codes) {
    uint8 moved = bitselect(codes >> 1 & 0x3f803f80u, codes, (uint8)0x80008000u);
    return bitselect(moved, moved + 0x00800080u, (uint8)0x40004000u);
}

#define XMX_E4M3_FACTOR 0x1p16f

/* 32 columns of both operands: the even ones, then the odd ones. */
TF_INLINE void xmx_multiply_e4m3(const short *codes, struct surface weights, int k, int first_row,
                                 float *sums) {
    short even[WORK_M], odd[WORK_M];
    XMX_EACH(i, WORK_M) {
        even[i] = xmx_half_of((ushort)codes[i] << 8);
        odd[i] = xmx_half_of(codes[i]);
    }
    XMX_EACH(j, WORK_N) {
        uint8 b = xmx_read_weights(weights, k, first_row + 16 * j);
        xmx_multiply(even, xmx_halves_of(b << 8), false, sums + j * WORK_M);
        xmx_multiply(odd, xmx_halves_of(b), false, sums + j * WORK_M);
    }
}

#define XMX_ROW_SCALES ((WORK_M + 15) / 16)

/* Adds one turn's sums to the totals. Work-item l has the scales of rows l, l + 16 and so on. */
TF_INLINE void xmx_add_scaled(const float *sums, const float *row_scales,
                              const float *column_scales, float *totals) {
    XMX_EACH(i, WORK_M) {
        float row_scale = sub_group_broadcast(row_scales[i / 16], i % 16);
        XMX_EACH(j, WORK_N)
        totals[j * WORK_M + i] += sums[j * WORK_M + i] * (row_scale * column_scales[j]);
    }
}

#define XMX_DECLARE(totals, shared)                                                                \
    __local float shared[SPLIT_K > 1 ? (SPLIT_K - 1) * TILE_M * TILE_N : 1];                       \
    float totals[XMX_SUMS] = {0}

/* Adds up the slices. Returns whether this sub-group has the result. */
TF_INLINE bool xmx_gather(float *totals, __local float *shared) {
#if SPLIT_K > 1
    int slice = xmx_slice();
    __local float *own =
        shared + get_sub_group_id() % XMX_PLACES * XMX_SUMS * 16 + get_sub_group_local_id();
    if (slice > 0)
        XMX_EACH(i, XMX_SUMS) own[(slice - 1) * TILE_M * TILE_N + 16 * i] = totals[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = 0; slice == 0 && other < SPLIT_K - 1; other++)
        XMX_EACH(i, XMX_SUMS) totals[i] += own[other * TILE_M * TILE_N + 16 * i];
#endif
    return xmx_slice() == 0;
}

/* Stores what lies inside a row of N values. */
TF_INLINE void xmx_store_row(__global ushort *row, int first, int N, const float *totals, int i,
                             float factor) {
    XMX_EACH(j, WORK_N) {
        if (xmx_column(first, j) < N)
            tf_store16(row, xmx_column(first, j), totals[j * WORK_M + i] * factor);
    }
}

TF_INLINE void xmx_store_all(__global ushort *c, int2 first, int M, int N, float *totals,
                             __local float *shared) {
    bool has_result = xmx_gather(totals, shared);
    XMX_EACH(i, WORK_M) {
        if (has_result && first.x + i < M)
            xmx_store_row(c + (size_t)(first.x + i) * N, first.y, N, totals, i, 1.0f);
    }
}

#endif
