#include "common/model/methods.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"

#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    UNQUANTISED_BITS = 16
};

/* [128, 128], or "128x128" in older compressed-tensors files. */
struct scheme methods_block_fp8(struct fields *fields, const char *key) {
    struct scheme scheme = scheme_usual(QUANT_FP8_BLOCK);
    const json_t *value = fields_member(fields->object, key);
    bool ok = json_array_size(value) == 2 &&
              json_to_int(json_array_get(value, 0), &scheme.block_n) &&
              json_to_int(json_array_get(value, 1), &scheme.block_k);
    const char *text = json_string_value(value);
    if (text && strchr(text, 'x')) {
        char *rows = xasprintf("%.*s", (int)strcspn(text, "x"), text);
        ok = text_to_int(rows, &scheme.block_n) &&
             text_to_int(strchr(text, 'x') + 1, &scheme.block_k);
        free(rows);
    }
    if (!ok || scheme.block_n < 1 || scheme.block_k < 1 || scheme.block_n > MAX_DIMENSION ||
        scheme.block_k > MAX_DIMENSION)
        fields_fail(fields, "%s must be two sizes, such as [128, 128]", key);
    return scheme;
}

struct scheme methods_integer(struct fields *fields, const char *name, int64_t bits) {
    if (bits >= UNQUANTISED_BITS)
        return scheme_usual(QUANT_NONE);
    if (bits != 4 && bits != 8)
        return scheme_other("%s%" PRId64, name, bits);
    struct scheme scheme = scheme_usual(bits == 4 ? QUANT_W4A16 : QUANT_W8A16);
    int64_t group = fields_int(fields, "group_size|q_group_size", 0, -1);
    scheme.group_size = group > 0 ? group : 0;
    return scheme;
}

static struct scheme gptq_scheme(struct fields *fields) {
    struct scheme scheme = methods_integer(fields, "gptq-int", fields_size(fields, "bits|w_bit"));
    scheme.zero_points = !fields_flag(fields, "sym", true);
    scheme.g_idx = fields_flag(fields, "desc_act", false) && scheme.group_size;
    return scheme;
}

static struct scheme auto_round_scheme(struct fields *fields) {
    const char *type = fields_text(fields, "data_type", "int");
    int64_t bits = fields_size(fields, "bits");
    if (bits >= UNQUANTISED_BITS)
        return scheme_usual(QUANT_NONE);
    if (text_equal(type, "fp") && json_is_array(fields_find(fields, "group_size")))
        return methods_block_fp8(fields, "group_size");
    if (!text_starts_with(type, "int"))
        return scheme_other("%.24s, %" PRId64 " bits", type, bits);
    if (fields_int(fields, "act_bits", UNQUANTISED_BITS, 1) < UNQUANTISED_BITS)
        return scheme_other("int%" PRId64 " with quantised activations", bits);
    struct scheme scheme = methods_integer(fields, "int", bits);
    scheme.zero_points = !fields_flag(fields, "sym", true);
    return scheme;
}

/* GPTQ and AutoRound give a module only the settings in which it differs from the rest. */
static bool add_override(struct quantisation *quantisation, const json_t *config,
                         const char *pattern, const json_t *changes,
                         struct scheme (*read)(struct fields *), struct error *error) {
    json_t *merged = json_copy((json_t *)config);
    json_object_update(merged, (json_t *)changes);
    struct fields fields = {merged, error};
    struct scheme scheme = read(&fields);
    json_decref(merged);
    return !fields.failed && quantisation_add_rule(quantisation, pattern, scheme, error);
}

/* The first key of "dynamic" that matches decides, and one that starts with "-:" excludes. */
static bool read_gptq(struct quantisation *quantisation, struct fields *fields) {
    quantisation_add_default(quantisation, gptq_scheme(fields));
    bool ok = !fields->failed;
    const char *key;
    json_t *changes;
    json_object_foreach ((json_t *)fields_find(fields, "dynamic"), key, changes) {
        bool excludes = text_starts_with(key, "-:");
        char *pattern = xasprintf("re:%s", excludes || text_starts_with(key, "+:") ? key + 2 : key);
        ok = ok && (excludes ? quantisation_add_rule(quantisation, pattern,
                                                     scheme_usual(QUANT_NONE), fields->error)
                             : add_override(quantisation, fields->object, pattern, changes,
                                            gptq_scheme, fields->error));
        free(pattern);
    }
    return ok;
}

/* Only the listed blocks are quantised, which leaves out a draft layer or a vision tower. */
static bool add_auto_round_blocks(struct quantisation *quantisation, struct fields *fields) {
    struct scheme scheme = auto_round_scheme(fields);
    const json_t *blocks = fields_find(fields, "block_name_to_quantize|to_quant_block_names");
    const char *listed = json_string_value(blocks);
    char **names = g_strsplit(listed ? listed : "", ",", -1);
    bool ok = !fields->failed;
    for (size_t i = 0; names[i] && ok; i++)
        ok = quantisation_add_rule(quantisation, g_strstrip(names[i]), scheme, fields->error);
    size_t named = g_strv_length(names);
    for (size_t i = 0; i < json_array_size(blocks) && ok; i++) {
        const char *name = json_string_value(json_array_get(blocks, i));
        named += name != NULL;
        ok = !name || quantisation_add_rule(quantisation, name, scheme, fields->error);
    }
    if (!named)
        quantisation_add_default(quantisation, scheme);
    g_strfreev(names);
    return ok;
}

static bool read_auto_round(struct quantisation *quantisation, struct fields *fields) {
    bool ok = true;
    const char *key;
    json_t *changes;
    json_object_foreach ((json_t *)fields_find(fields, "extra_config"), key, changes) {
        /* A key is a name, or an expression that may match anywhere in one. */
        char *pattern = strpbrk(key, "*+?^$()[]{}|\\")
                            ? xasprintf("re:.*(?:%s)", key + (*key == '*'))
                            : xstrdup(key);
        ok = ok && add_override(quantisation, fields->object, pattern, changes, auto_round_scheme,
                                fields->error);
        free(pattern);
    }
    return ok && add_auto_round_blocks(quantisation, fields);
}

static struct scheme modelopt_scheme(const json_t *config) {
    char *algorithm = g_ascii_strdown(json_get_string(config, "quant_algo", "modelopt"), -1);
    struct scheme scheme = scheme_other("%s", algorithm);
    if (text_equal(algorithm, "fp8"))
        scheme = (struct scheme){QUANT_FP8_TENSOR, .static_inputs = true};
    else if (text_equal(algorithm, "fp8_per_channel_per_token"))
        scheme = scheme_usual(QUANT_FP8_CHANNEL);
    else if (text_is_choice(algorithm, "fp8_pb_wo|fp8_block_scales"))
        scheme = scheme_usual(QUANT_FP8_BLOCK);
    g_free(algorithm);
    return scheme;
}

/* hf_quant_config.json has the same members, one level down. */
static bool read_modelopt(struct quantisation *quantisation, const json_t *config,
                          struct error *error) {
    const json_t *inner = fields_member(config, "quantization");
    config = json_is_object(inner) ? inner : config;
    const json_t *layers = fields_member(config, "quantized_layers");
    bool ok = quantisation_ignore(quantisation, config, "exclude_modules", error);
    const char *name;
    json_t *layer;
    json_object_foreach ((json_t *)layers, name, layer)
        ok = ok && quantisation_add_rule(quantisation, name, modelopt_scheme(layer), error);
    if (!json_object_size(layers))
        quantisation_add_default(quantisation, modelopt_scheme(config));
    return ok;
}

static struct scheme plain_scheme(struct fields *fields, const char *method) {
    if (!strcasecmp(method, "fbgemm_fp8"))
        return scheme_usual(QUANT_FP8_CHANNEL);
    if (strcasecmp(method, "fp8") != 0)
        return scheme_other("%s", method);
    if (fields_find(fields, "weight_block_size"))
        return methods_block_fp8(fields, "weight_block_size");
    bool stored = text_equal(fields_text(fields, "activation_scheme", NULL), "static");
    return (struct scheme){QUANT_FP8_TENSOR, .static_inputs = stored};
}

static struct scheme awq_scheme(struct fields *fields) {
    struct scheme scheme = methods_integer(fields, "awq-int", fields_size(fields, "bits|w_bit"));
    scheme.zero_points = fields_flag(fields, "zero_point", true);
    return scheme;
}

static bool read_method(struct quantisation *quantisation, const json_t *config, const char *method,
                        enum checkpoint_format format, struct error *error) {
    struct fields fields = {config, error};
    /* ModelOpt may convert only the experts of an FP8 checkpoint, and ignore the rest as it is. */
    const char *experts =
        format == FORMAT_PLAIN ? fields_text(&fields, "moe_quant_algo", NULL) : NULL;
    if (!quantisation_ignore(quantisation, config, "modules_to_not_convert", error) ||
        !quantisation_ignore(quantisation, config, "ignored_layers", error) ||
        !(experts
              ? quantisation_add_rule(quantisation, "experts", scheme_other("%s", experts), error)
              : quantisation_ignore(quantisation, config, "ignore", error)))
        return false;
    switch (format) {
    case FORMAT_COMPRESSED_TENSORS:
        return methods_read_compressed_tensors(quantisation, config, error);
    case FORMAT_QUARK:
        return methods_read_quark(quantisation, config, error);
    case FORMAT_MODELOPT:
        return read_modelopt(quantisation, config, error);
    case FORMAT_GPTQ:
        return read_gptq(quantisation, &fields);
    case FORMAT_AUTO_ROUND:
    case FORMAT_AUTO_ROUND_AWQ:
        return read_auto_round(quantisation, &fields);
    default:
        quantisation_add_default(quantisation, format == FORMAT_AWQ
                                                   ? awq_scheme(&fields)
                                                   : plain_scheme(&fields, method));
        return !fields.failed;
    }
}

struct quantisation *methods_read(const json_t *config, bool nested, struct error *error) {
    bool by_modelopt = fields_member(config, "quant_algo") ||
                       fields_member(fields_member(config, "quantization"), "quant_algo");
    const char *method = json_get_string(config, "quant_method", by_modelopt ? "modelopt" : NULL);
    enum checkpoint_format format =
        checkpoint_format_of(method, json_get_string(config, "packing_format", NULL));
    struct quantisation *quantisation = quantisation_new(nested, format);
    if (!config || (json_is_object(config) && !json_object_size(config)))
        return quantisation;
    if (method ? read_method(quantisation, config, method, format, error)
               : error_set(error, ERROR_INPUT, "quant_method is missing"))
        return quantisation;
    error_prefix(error, "quantization_config");
    quantisation_free(quantisation);
    return NULL;
}
