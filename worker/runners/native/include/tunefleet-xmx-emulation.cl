/* The built-ins of cl_intel_subgroup_matrix_multiply_accumulate and cl_intel_subgroup_2d_block_io
 * that tunefleet-xmx.cl uses, for a CPU with sub-groups. They follow the two specifications, and a
 * read that those leave undefined gives NaN in every format. */

static bool emulated_read_is_defined(__global void *base, int width, int height, int pitch,
                                     int first_byte) {
    return get_sub_group_size() == 16 && (size_t)base % 64 == 0 && first_byte % 4 == 0 &&
           width >= 64 && width <= 1 << 24 && width % 4 == 0 && height > 0 && height <= 1 << 24 &&
           pitch >= width && pitch % 16 == 0;
}

/* `size` bytes from (x, y), lowest first. What lies outside the surface is zero. */
static uint emulated_bytes(__global void *base, int width, int height, int pitch, int x, int y,
                           int size) {
    uint value = 0;
    for (int i = 0; i < size; i++)
        if (x + i >= 0 && x + i < width && y >= 0 && y < height)
            value |= (uint)((__global uchar *)base)[(size_t)y * pitch + x + i] << 8 * i;
    return value;
}

/* A row of the block is 32 bytes, of which each work-item gets two. */
__attribute__((noinline)) static void emulated_rows(__global void *base, int width, int height,
                                                    int pitch, int2 at, int rows, ushort *out) {
    bool defined = emulated_read_is_defined(base, width, height, pitch, at.x);
    int x = at.x + 2 * get_sub_group_local_id();
    for (int i = 0; i < rows; i++)
        out[i] = defined ? emulated_bytes(base, width, height, pitch, x, at.y + i, 2) : 0xffff;
}

/* Each work-item gets eight words of one row. */
__attribute__((noinline)) static void
intel_sub_group_2d_block_read_transpose_32b_16r8x1c(__global void *base, int width, int height,
                                                    int pitch, int2 at, uint *out) {
    bool defined = emulated_read_is_defined(base, width, height, pitch, 4 * at.x);
    int y = at.y + get_sub_group_local_id();
    for (int i = 0; i < 8; i++)
        out[i] = defined ? emulated_bytes(base, width, height, pitch, 4 * (at.x + i), y, 4) : ~0u;
}

TF_INLINE void intel_sub_group_2d_block_prefetch_8b_16r32x2c(__global void *base, int width,
                                                             int height, int pitch, int2 at) {}

#define EMULATE_READS(rows)                                                                        \
    TF_INLINE void intel_sub_group_2d_block_read_8b_##rows##r32x1c(                                \
        __global void *base, int width, int height, int pitch, int2 at, ushort *out) {             \
        emulated_rows(base, width, height, pitch, at, rows, out);                                  \
    }                                                                                              \
    TF_INLINE void intel_sub_group_2d_block_read_16b_##rows##r16x1c(                               \
        __global void *base, int width, int height, int pitch, int2 at, ushort *out) {             \
        emulated_rows(base, width, height, pitch, (int2)(2 * at.x, at.y), rows, out);              \
    }
EMULATE_READS(1)
EMULATE_READS(2)
EMULATE_READS(4)
EMULATE_READS(8)
EMULATE_READS(16)
EMULATE_READS(32)

static float emulated_value(ushort bits, bool bfloat) {
    return bfloat ? as_float((uint)bits << 16) : vload_half(0, (const half *)&bits);
}

__attribute__((noinline)) static float8 emulated_term(ulong2 column, int8 b, int k, bool bfloat) {
    ushort a[8], weights[16];
    float terms[8];
    vstore8(as_ushort8(column), 0, a);
    vstore16(as_ushort16(b), 0, weights);
    for (int i = 0; i < 8; i++)
        terms[i] = emulated_value(a[i], bfloat) * emulated_value(weights[k], bfloat);
    return vload8(0, terms);
}

/* Work-item k holds column k of `a`, and work-item n column n of `b` and of the sums. */
TF_INLINE float8 emulated_mad(short8 a, int8 b, float8 sums, bool bfloat) {
#pragma nounroll
    for (int k = 0; k < 16; k++)
        sums += emulated_term((ulong2)(sub_group_broadcast(as_ulong2(a).x, k),
                                       sub_group_broadcast(as_ulong2(a).y, k)),
                              b, k, bfloat);
    return sums;
}

#define EMULATE_MAD(name, bfloat, width, widen_a, widen_sums, part)                                \
    TF_INLINE __attribute__((overloadable)) float##width name(short##width a, int8 b,              \
                                                              float##width sums) {                 \
        return emulated_mad(widen_a, b, widen_sums, bfloat) part;                                  \
    }
#define EMULATE_MADS(name, bfloat)                                                                 \
    EMULATE_MAD(name, bfloat, , (short8)(a), (float8)(sums), .s0)                                  \
    EMULATE_MAD(name, bfloat, 2, a.xyxyxyxy, sums.xyxyxyxy, .s01)                                  \
    EMULATE_MAD(name, bfloat, 4, (short8)(a, a), (float8)(sums, sums), .lo)                        \
    EMULATE_MAD(name, bfloat, 8, a, sums, )
EMULATE_MADS(intel_sub_group_f16_f16_matrix_mad_k16, false)
EMULATE_MADS(intel_sub_group_bf16_bf16_matrix_mad_k16, true)
