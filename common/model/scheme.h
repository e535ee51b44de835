/* How a checkpoint stores each module's weights, from its quantization_config. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>
#include <stdint.h>

enum quant {
    QUANT_NONE,
    QUANT_FP8_BLOCK,
    QUANT_FP8_TENSOR,
    QUANT_W4A16,
    QUANT_W8A16,
    QUANT_OTHER, /* no kernel of ours reads it */
};

#define QUANT_CHOICES "none|fp8-block|fp8-tensor|w4a16|w8a16"

enum checkpoint_format {
    FORMAT_PLAIN, /* unquantised, or quant_method "fp8" */
    FORMAT_COMPRESSED_TENSORS,
    FORMAT_GPTQ,
    FORMAT_AWQ,
    FORMAT_UNKNOWN, /* the checkpoint that will be served was not seen */
};

struct scheme {
    enum quant quant;
    enum checkpoint_format format;
    int64_t block_n, block_k; /* of block FP8 */
    int64_t group_size;       /* of int4 and int8; 0: one scale a channel */
    bool zero_points;
    bool g_idx;
    bool channel_scales; /* FP8 with one scale a channel, which shares per-tensor FP8's files */
    char other[48];      /* what QUANT_OTHER is called */
};

const char *quant_name(enum quant quant);
MUST_CHECK bool quant_parse(const char *name, enum quant *quant);
bool quant_is_grouped(enum quant quant);
/* With the usual block or group size. */
struct scheme scheme_usual(enum quant quant);
const char *scheme_name(const struct scheme *scheme);
bool scheme_equal(const struct scheme *left, const struct scheme *right);

struct quantisation;

/* `config` is a quantization_config or NULL. For `nested`, see patterns.h. */
struct quantisation *quantisation_parse(const json_t *config, bool nested, struct error *error);
void quantisation_free(struct quantisation *quantisation);
/* The scheme of a module that a server and the checkpoint know by these `count` names. `excluded` says
 * that the checkpoint is quantised but for this module. */
MUST_CHECK bool quantisation_scheme(struct quantisation *quantisation, const char *const *names,
                                    size_t count, struct scheme *scheme, bool *excluded,
                                    struct error *error);
