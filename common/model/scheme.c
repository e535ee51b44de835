#include "common/model/scheme.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    USUAL_BLOCK = 128
};

static const char *const quant_names[] = {"none",  "fp8-block",   "fp8-tensor", "w4a16",
                                          "w8a16", "fp8-channel", "int8-w8a8",  "other"};

const char *quant_name(enum quant quant) {
    return quant_names[quant];
}

bool quant_parse(const char *name, enum quant *quant) {
    for (*quant = QUANT_NONE; *quant < QUANT_OTHER; ++*quant)
        if (text_equal(name, quant_names[*quant]))
            return true;
    return false;
}

bool quant_is_grouped(enum quant quant) {
    return quant == QUANT_W4A16 || quant == QUANT_W8A16;
}

enum checkpoint_format checkpoint_format_of(const char *method, const char *packing) {
    static const struct {
        const char *start;
        enum checkpoint_format format;
    } methods[] = {{"compressed", FORMAT_COMPRESSED_TENSORS},
                   {"gptq", FORMAT_GPTQ},
                   {"awq", FORMAT_AWQ},
                   {"auto-round", FORMAT_AUTO_ROUND},
                   {"auto_round", FORMAT_AUTO_ROUND},
                   {"modelopt", FORMAT_MODELOPT},
                   {"quark", FORMAT_QUARK}};
    for (size_t i = 0; method && i < ARRAY_LENGTH(methods); i++) {
        if (strncasecmp(method, methods[i].start, strlen(methods[i].start)) != 0)
            continue;
        bool as_awq = methods[i].format == FORMAT_AUTO_ROUND && packing && strstr(packing, "awq");
        return as_awq ? FORMAT_AUTO_ROUND_AWQ : methods[i].format;
    }
    return FORMAT_PLAIN;
}

struct scheme scheme_usual(enum quant quant) {
    int64_t block = quant == QUANT_FP8_BLOCK ? USUAL_BLOCK : 0;
    return (struct scheme){quant,
                           FORMAT_PLAIN,
                           block,
                           block,
                           quant_is_grouped(quant) ? USUAL_BLOCK : 0,
                           .channel_scales = quant == QUANT_INT8_W8A8};
}

struct scheme scheme_other(const char *format, ...) {
    struct scheme scheme = {.quant = QUANT_OTHER};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(scheme.other, sizeof scheme.other, format, arguments);
    va_end(arguments);
    text_scrub(scheme.other, false);
    return scheme;
}

const char *scheme_name(const struct scheme *scheme) {
    return scheme->quant == QUANT_OTHER ? scheme->other : quant_name(scheme->quant);
}

bool scheme_equal(const struct scheme *left, const struct scheme *right) {
    return left->quant == right->quant && left->format == right->format &&
           left->block_n == right->block_n && left->block_k == right->block_k &&
           left->group_size == right->group_size && left->zero_points == right->zero_points &&
           left->g_idx == right->g_idx && left->channel_scales == right->channel_scales &&
           left->static_inputs == right->static_inputs &&
           text_equal(scheme_name(left), scheme_name(right));
}
