#include "worker/runners/native/formats.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
} formats[] = {
    [FORMAT_FLOAT32] = {"float32", 4},   [FORMAT_FLOAT16] = {"float16", 2},
    [FORMAT_BFLOAT16] = {"bfloat16", 2}, [FORMAT_E4M3] = {"e4m3", 1},
    [FORMAT_INT32] = {"int32", 4},       [FORMAT_INT8] = {"int8", 1},
    [FORMAT_UINT8] = {"uint8", 1},
};

/* These conversions follow the formats' definitions and share no bit tricks with the kernels. */
struct small_float {
    int exponent_bits;
    int mantissa_bits;
    unsigned largest; /* the code of the largest finite value */
    bool has_infinity;
};

static const struct small_float e4m3 = {4, 3, 0x7e, false};
static const struct small_float float16 = {5, 10, 0x7bff, true};
static const struct small_float bfloat16 = {8, 7, 0x7f7f, true};

static float e4m3_values[1 << 8];
static float float16_values[1 << 16];

static unsigned sign_bit(const struct small_float *type) {
    return 1U << (type->exponent_bits + type->mantissa_bits);
}

static int lowest_exponent(const struct small_float *type) {
    return 2 - (1 << (type->exponent_bits - 1));
}

static float small_decode(const struct small_float *type, unsigned code) {
    unsigned magnitude = code & (sign_bit(type) - 1);
    unsigned one = 1U << type->mantissa_bits;
    int field = (int)(magnitude / one);
    int step = lowest_exponent(type) - type->mantissa_bits;
    float value;
    if (magnitude > type->largest)
        value = type->has_infinity && magnitude == type->largest + 1 ? INFINITY : NAN;
    else if (field == 0)
        value = ldexpf((float)magnitude, step);
    else
        value = ldexpf((float)(one + magnitude % one), step + field - 1);
    return code & sign_bit(type) ? -value : value;
}

static unsigned small_encode(const struct small_float *type, double value) {
    unsigned sign = signbit(value) ? sign_bit(type) : 0;
    if (isnan(value))
        return sign | (sign_bit(type) - 1);
    double magnitude = fmin(fabs(value), 0x1p200);
    int lowest = lowest_exponent(type);
    int exponent = magnitude > 0 && ilogb(magnitude) > lowest ? ilogb(magnitude) : lowest;
    unsigned code = ((unsigned)(exponent - lowest) << type->mantissa_bits) +
                    (unsigned)rint(ldexp(magnitude, type->mantissa_bits - exponent));
    return sign | (code > type->largest ? type->largest + type->has_infinity : code);
}

static void build_tables(void) {
    for (unsigned code = 0; code < ARRAY_LENGTH(e4m3_values); code++)
        e4m3_values[code] = small_decode(&e4m3, code);
    for (unsigned code = 0; code < ARRAY_LENGTH(float16_values); code++)
        float16_values[code] = small_decode(&float16, code);
}

bool format_parse(const char *name, enum format *format) {
    for (size_t i = 0; i < ARRAY_LENGTH(formats); i++) {
        if (text_equal(name, formats[i].name)) {
            *format = (enum format)i;
            return true;
        }
    }
    return false;
}

const char *format_name(enum format format) {
    return formats[format].name;
}

size_t format_size(enum format format) {
    return formats[format].size;
}

bool format_is_integer(enum format format) {
    return format >= FORMAT_INT32;
}

void format_decode(enum format format, const void *elements, size_t first, size_t count,
                   float *values) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build_tables);
    const void *start = (const char *)elements + first * format_size(format);
    switch (format) {
    case FORMAT_FLOAT32:
        memcpy(values, start, count * sizeof *values);
        break;
    case FORMAT_FLOAT16:
        for (size_t i = 0; i < count; i++)
            values[i] = float16_values[((const uint16_t *)start)[i]];
        break;
    case FORMAT_BFLOAT16:
        for (size_t i = 0; i < count; i++) {
            uint32_t bits = (uint32_t)((const uint16_t *)start)[i] << 16;
            memcpy(&values[i], &bits, sizeof bits);
        }
        break;
    case FORMAT_E4M3:
        for (size_t i = 0; i < count; i++)
            values[i] = e4m3_values[((const uint8_t *)start)[i]];
        break;
    case FORMAT_INT32:
        for (size_t i = 0; i < count; i++)
            values[i] = (float)((const int32_t *)start)[i];
        break;
    case FORMAT_INT8:
        for (size_t i = 0; i < count; i++)
            values[i] = ((const int8_t *)start)[i];
        break;
    case FORMAT_UINT8:
        for (size_t i = 0; i < count; i++)
            values[i] = ((const uint8_t *)start)[i];
        break;
    }
}

void format_encode(enum format format, double value, void *elements, size_t index) {
    switch (format) {
    case FORMAT_FLOAT32:
        ((float *)elements)[index] = (float)value;
        break;
    case FORMAT_FLOAT16:
        ((uint16_t *)elements)[index] = small_encode(&float16, value);
        break;
    case FORMAT_BFLOAT16:
        ((uint16_t *)elements)[index] = small_encode(&bfloat16, value);
        break;
    case FORMAT_E4M3:
        ((uint8_t *)elements)[index] = small_encode(&e4m3, value);
        break;
    case FORMAT_INT32:
        ((int32_t *)elements)[index] = (int32_t)llrint(value);
        break;
    case FORMAT_INT8:
    case FORMAT_UINT8:
        ((uint8_t *)elements)[index] = (uint8_t)llrint(value);
        break;
    }
}
