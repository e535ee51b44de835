/* Precedes every native kernel's source. OpenCL C 1.2 without sub-groups or half arithmetic. */

#define TF_KERNEL __kernel __attribute__((reqd_work_group_size(TF_LOCAL_0, TF_LOCAL_1, TF_LOCAL_2)))
#define TF_INLINE static inline __attribute__((always_inline))
#define TF_PASTE_(left, right) left##right
#define TF_PASTE(left, right) TF_PASTE_(left, right)

/* Rebiasing the exponent is right for normal codes. For subnormal ones it adds a leading one,
 * which 2x - 2^-6 removes. No step needs fp32 denormals, and 0x80 stays a negative zero. */
#define TF_DEFINE_E4M3(name, width)                                                                \
    TF_INLINE float##width name(uchar##width code) {                                               \
        uint##width bits = convert_uint##width(code);                                              \
        uint##width magnitude = bits & 0x7fu;                                                      \
        float##width rebiased = as_float##width((magnitude << 20) + (120u << 23));                 \
        float##width value = magnitude < 8u ? 2.0f * rebiased - 0x1p-6f : rebiased;                \
        uint##width result =                                                                       \
            magnitude == 0x7fu ? (uint##width)(0x7fc00000u) : as_uint##width(value);               \
        return as_float##width(result | (bits & 0x80u) << 24);                                     \
    }
TF_DEFINE_E4M3(tf_from_e4m3, )
TF_DEFINE_E4M3(tf_from_e4m3x8, 8)

/* Rounds to the nearest even, and saturates at 448. */
TF_INLINE uchar tf_to_e4m3(float value) {
    uint sign = as_uint(value) >> 24 & 0x80u;
    if (isnan(value))
        return sign | 0x7fu;
    float magnitude = fmin(fabs(value), 448.0f);
    if (magnitude < 0x1p-6f)
        return sign | convert_uint_rte(magnitude * 0x1p9f);
    uint bits = as_uint(magnitude) - (120u << 23);
    return sign | (bits + 0x7ffffu + (bits >> 20 & 1u)) >> 20;
}

TF_INLINE float tf_load_bfloat16(__global const ushort *values, size_t index) {
    return as_float((uint)values[index] << 16);
}

TF_INLINE void tf_store_bfloat16(__global ushort *values, size_t index, float value) {
    uint bits = as_uint(value);
    values[index] = isnan(value) ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}

TF_INLINE float tf_load_float16(__global const ushort *values, size_t index) {
    return vload_half(index, (__global const half *)values);
}

TF_INLINE void tf_store_float16(__global ushort *values, size_t index, float value) {
    vstore_half_rte(value, index, (__global half *)values);
}

/* The problem's dtype. */
#ifdef TF_FLOAT16
#define TF_IS_BFLOAT16 false
#define tf_load16 tf_load_float16
#define tf_store16 tf_store_float16
#else
#define TF_IS_BFLOAT16 true
#define tf_load16 tf_load_bfloat16
#define tf_store16 tf_store_bfloat16
#endif
