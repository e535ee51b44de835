/* The element types of tensors, converted on the host. */
#pragma once

#include "common/base/error.h"

#include <stddef.h>
#include <stdint.h>

enum format {
    FORMAT_FLOAT32,
    FORMAT_FLOAT16,
    FORMAT_BFLOAT16,
    FORMAT_E4M3,
    FORMAT_INT32,
    FORMAT_INT8,
    FORMAT_UINT8,
};

#define FORMAT_COUNT (FORMAT_UINT8 + 1)

MUST_CHECK bool format_parse(const char *name, enum format *format);
const char *format_name(enum format format);
size_t format_size(enum format format);
bool format_is_integer(enum format format);
/* Elements `first` to `first + count - 1`, as floats. */
void format_decode(enum format format, const void *elements, size_t first, size_t count,
                   float *values);
/* Rounds to the nearest even. E4M3 saturates at 448; an integer must be in its type's range. */
void format_encode(enum format format, double value, void *elements, size_t index);
