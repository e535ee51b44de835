/* The format in which a layer's weights are stored and multiplied. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

enum quant {
    QUANT_NONE,
    QUANT_FP8_BLOCK,
    QUANT_FP8_TENSOR,
    QUANT_W4A16,
    QUANT_W8A16,
    QUANT_FP8_CHANNEL, /* a scale for each channel of the weights, and each token */
    QUANT_INT8_W8A8,
    QUANT_OTHER,
};

#define QUANT_CHOICES "none|fp8-block|fp8-tensor|fp8-channel|int8-w8a8|w4a16|w8a16"

/* The tool that wrote a checkpoint, which decides how it is packed. */
enum checkpoint_format {
    FORMAT_PLAIN, /* unquantised, or quant_method "fp8" */
    FORMAT_COMPRESSED_TENSORS,
    FORMAT_GPTQ,
    FORMAT_AWQ,
    FORMAT_AUTO_ROUND,
    FORMAT_AUTO_ROUND_AWQ,
    FORMAT_MODELOPT,
    FORMAT_QUARK,
    FORMAT_UNKNOWN, /* the checkpoint that will be served was not seen */
};

struct scheme {
    enum quant quant;
    enum checkpoint_format format;
    int64_t block_n, block_k; /* of block FP8 */
    int64_t group_size;       /* of int4 and int8; 0: one scale a channel */
    bool zero_points;
    bool g_idx;
    bool channel_scales; /* of int8 W8A8; else the weights have one scale */
    bool static_inputs;  /* of W8A8 without blocks: the inputs' scale is stored, not computed */
    char other[48];      /* what QUANT_OTHER is called */
};

const char *quant_name(enum quant quant);
/* Takes the name of any but QUANT_OTHER. */
MUST_CHECK bool quant_parse(const char *name, enum quant *quant);
bool quant_is_grouped(enum quant quant);
/* From a quantization_config's quant_method and packing_format; either may be NULL. */
enum checkpoint_format checkpoint_format_of(const char *method, const char *packing);

/* With the usual block or group size. */
struct scheme scheme_usual(enum quant quant);
/* QUANT_OTHER, under this name. */
struct scheme scheme_other(const char *format, ...) PRINTF_LIKE(1, 2);
const char *scheme_name(const struct scheme *scheme);
bool scheme_equal(const struct scheme *left, const struct scheme *right);
