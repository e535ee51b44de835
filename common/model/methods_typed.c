/* compressed-tensors and Quark, which describe the weights' and the inputs' types apart. */
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/model/methods.h"

#include <inttypes.h>
#include <string.h>

/* 8-bit weights and inputs of one type, with a scale for each tensor or channel. */
static struct scheme w8a8_scheme(bool floating, bool by_channel, bool static_inputs) {
    enum quant fp8 = by_channel ? QUANT_FP8_CHANNEL : QUANT_FP8_TENSOR;
    return (struct scheme){floating ? fp8 : QUANT_INT8_W8A8,
                           .channel_scales = !floating && by_channel,
                           .static_inputs = static_inputs};
}

static struct scheme group_scheme(struct fields *weights, const json_t *inputs) {
    const char *strategy = fields_text(weights, "strategy", "");
    const char *order = fields_text(weights, "actorder", "");
    int64_t bits = fields_size(weights, "num_bits");
    bool floating = text_equal(fields_text(weights, "type", "int"), "float");
    if (!floating && !inputs) {
        struct scheme scheme = methods_integer(weights, "int", bits);
        scheme.zero_points = !fields_flag(weights, "symmetric", true);
        scheme.g_idx =
            text_is_choice(order, "group|dynamic") || json_get_bool(weights->object, "actorder");
        return scheme;
    }
    bool in_blocks = fields_find(weights, "block_structure") || text_equal(strategy, "block");
    if (!floating && (bits != 8 || in_blocks || strstr(strategy, "group")))
        return scheme_other("int%" PRId64 " with quantised activations", bits);
    if (bits != 8 || !inputs || strstr(strategy, "group"))
        return scheme_other("fp%" PRId64 " %s", bits, inputs ? "in groups" : "weight-only");
    if (in_blocks)
        return methods_block_fp8(weights, "block_structure");
    return w8a8_scheme(floating, text_equal(strategy, "channel"),
                       !json_get_bool(inputs, "dynamic"));
}

static bool add_group(struct quantisation *quantisation, const json_t *config,
                      struct error *error) {
    struct fields group = {config, error}, weights = {fields_member(config, "weights"), error};
    if (!json_is_object(config))
        return error_set(error, ERROR_INPUT, "it must be an object with \"weights\"");
    if (!weights.object)
        return true;
    struct scheme scheme = group_scheme(&weights, fields_member(config, "input_activations"));
    const json_t *targets = weights.failed ? NULL : fields_array(&group, "targets");
    if (!targets || json_contains_text(targets, "Linear"))
        quantisation_add_default(quantisation, scheme);
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const char *target = json_string_value(json_array_get(targets, i));
        if (!target)
            return error_set(error, ERROR_INPUT, "targets must list module names");
        if (!quantisation_add_rule(quantisation, target, scheme, error))
            return error_prefix(error, "targets");
    }
    return !weights.failed && !group.failed;
}

bool methods_read_compressed_tensors(struct quantisation *quantisation, const json_t *config,
                                     struct error *error) {
    const json_t *groups = fields_member(config, "config_groups");
    if (groups && !json_is_object(groups))
        return error_set(error, ERROR_INPUT, "config_groups must be an object");
    const char *name;
    json_t *group;
    json_object_foreach ((json_t *)groups, name, group)
        if (!add_group(quantisation, group, error))
            return error_prefix(error, "%.60s", name);
    return true;
}

static bool read_quark_scheme(const json_t *config, struct scheme *scheme, struct error *error) {
    struct fields weights = {fields_member(config, "weight"), error};
    const json_t *inputs = fields_member(config, "input_tensors");
    /* Quantisation in two stages is a list, which has no dtype. */
    const char *type = fields_text(&weights, "dtype", "two-stage");
    const char *scales = fields_text(&weights, "qscheme", "per_tensor");
    bool alike = text_equal(json_get_string(inputs, "dtype", NULL), type);
    if (!weights.object) {
        *scheme = scheme_usual(QUANT_NONE);
    } else if (!inputs && text_is_choice(type, "int4|uint4|int8|uint8")) {
        *scheme = methods_integer(&weights, "int", strchr(type, '4') ? 4 : 8);
        scheme->zero_points = !fields_flag(&weights, "symmetric", *type == 'i');
    } else if (alike && text_equal(type, "fp8_e4m3") && text_equal(scales, "per_block")) {
        *scheme = methods_block_fp8(&weights, "block_size");
    } else if (alike && text_is_choice(type, "fp8_e4m3|int8") &&
               text_is_choice(scales, "per_tensor|per_channel")) {
        *scheme = w8a8_scheme(*type == 'f', text_equal(scales, "per_channel"),
                              !json_get_bool(inputs, "is_dynamic"));
    } else {
        *scheme = scheme_other("%.16s %.16s", type, inputs ? scales : "weight-only");
    }
    return !weights.failed;
}

bool methods_read_quark(struct quantisation *quantisation, const json_t *config,
                        struct error *error) {
    const json_t *global = fields_member(config, "global_quant_config");
    struct scheme scheme;
    if (!json_is_object(global))
        return error_set(error, ERROR_INPUT, "global_quant_config is missing");
    if (!quantisation_ignore(quantisation, config, "exclude", error) ||
        !read_quark_scheme(global, &scheme, error))
        return false;
    quantisation_add_default(quantisation, scheme);
    const char *pattern;
    json_t *layer;
    json_object_foreach (json_object_get(config, "layer_quant_config"), pattern, layer)
        if (!read_quark_scheme(layer, &scheme, error) ||
            !quantisation_add_rule(quantisation, pattern, scheme, error))
            return error_prefix(error, "%.60s", pattern);
    return true;
}
