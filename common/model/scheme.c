#include "common/model/scheme.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "common/model/fields.h"
#include "common/model/patterns.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    USUAL_BLOCK = 128,
    MAX_GROUPS = 1024,
};

static const char *const quant_names[] = {"none",  "fp8-block", "fp8-tensor",
                                          "w4a16", "w8a16",     "other"};

struct group {
    struct scheme scheme;
    struct patterns *targets; /* NULL: none by name */
    bool all_linear;
};

struct quantisation {
    bool nested;
    struct patterns *ignored;
    struct group *groups;
    size_t group_count;
};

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

struct scheme scheme_usual(enum quant quant) {
    int64_t block = quant == QUANT_FP8_BLOCK ? USUAL_BLOCK : 0;
    return (struct scheme){quant, FORMAT_PLAIN, block, block,
                           quant_is_grouped(quant) ? USUAL_BLOCK : 0};
}

const char *scheme_name(const struct scheme *scheme) {
    if (scheme->channel_scales)
        return "fp8-channel";
    return scheme->quant == QUANT_OTHER ? scheme->other : quant_name(scheme->quant);
}

bool scheme_equal(const struct scheme *left, const struct scheme *right) {
    return left->quant == right->quant && left->format == right->format &&
           left->block_n == right->block_n && left->block_k == right->block_k &&
           left->group_size == right->group_size && left->zero_points == right->zero_points &&
           left->g_idx == right->g_idx && text_equal(scheme_name(left), scheme_name(right));
}

static struct scheme other_scheme(const char *name, int64_t bits, const char *suffix) {
    struct scheme scheme = {.quant = QUANT_OTHER};
    if (bits)
        snprintf(scheme.other, sizeof scheme.other, "%.16s%" PRId64 "%s", name, bits, suffix);
    else
        snprintf(scheme.other, sizeof scheme.other, "%s", name);
    text_scrub(scheme.other, false);
    return scheme;
}

/* [128, 128], or "128x128" in older compressed-tensors files. */
static struct scheme block_scheme(struct fields *fields, const char *key) {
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

static struct scheme integer_scheme(struct fields *fields, const char *name, int64_t bits) {
    if (bits != 4 && bits != 8)
        return other_scheme(name, bits, "");
    struct scheme scheme = scheme_usual(bits == 4 ? QUANT_W4A16 : QUANT_W8A16);
    int64_t group = fields_int(fields, "group_size", fields_int(fields, "q_group_size", 0, -1), -1);
    scheme.group_size = group > 0 ? group : 0;
    return scheme;
}

static struct scheme method_scheme(struct fields *fields, const char *method) {
    if (!strcasecmp(method, "fp8"))
        return fields_member(fields->object, "weight_block_size")
                   ? block_scheme(fields, "weight_block_size")
                   : scheme_usual(QUANT_FP8_TENSOR);
    bool gptq = !strcasecmp(method, "gptq");
    if (!gptq && strcasecmp(method, "awq") != 0)
        return other_scheme(method, 0, "");
    int64_t bits = fields_size(fields, fields_member(fields->object, "w_bit") ? "w_bit" : "bits");
    struct scheme scheme = integer_scheme(fields, gptq ? "gptq-int" : "awq-int", bits);
    scheme.format = gptq ? FORMAT_GPTQ : FORMAT_AWQ;
    scheme.zero_points =
        gptq ? !fields_flag(fields, "sym", true) : fields_flag(fields, "zero_point", true);
    scheme.g_idx = gptq && fields_flag(fields, "desc_act", false) && scheme.group_size;
    return scheme;
}

static struct scheme group_scheme(struct fields *weights, bool quantised_inputs) {
    const char *type = json_get_string(weights->object, "type", "int");
    const char *strategy = json_get_string(weights->object, "strategy", "");
    const char *order = json_get_string(weights->object, "actorder", "");
    int64_t bits = fields_size(weights, "num_bits");
    bool floating = text_equal(type, "float");
    if (!floating && !quantised_inputs) {
        struct scheme scheme = integer_scheme(weights, "int", bits);
        scheme.zero_points = !fields_flag(weights, "symmetric", true);
        scheme.g_idx = text_equal(order, "group") || text_equal(order, "dynamic") ||
                       json_get_bool(weights->object, "actorder");
        return scheme;
    }
    if (!floating)
        return other_scheme("int", bits, " with quantised activations");
    if (bits != 8 || !quantised_inputs || strstr(strategy, "group"))
        return other_scheme("fp", bits, quantised_inputs ? " in groups" : " weight-only");
    if (fields_member(weights->object, "block_structure") || text_equal(strategy, "block"))
        return block_scheme(weights, "block_structure");
    struct scheme scheme = scheme_usual(QUANT_FP8_TENSOR);
    scheme.channel_scales = text_equal(strategy, "channel");
    return scheme;
}

static bool add_list(struct patterns *patterns, const json_t *object, const char *key,
                     struct error *error) {
    struct fields fields = {object, error};
    const json_t *list = fields_array(&fields, key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *pattern = json_string_value(json_array_get(list, i));
        if (!pattern)
            return error_set(error, ERROR_INPUT, "%s must list module names", key);
        if (!patterns_add(patterns, pattern, error))
            return error_prefix(error, "%s", key);
    }
    return !fields.failed;
}

static bool add_group(struct quantisation *quantisation, const json_t *config,
                      struct error *error) {
    struct fields weights = {fields_member(config, "weights"), error};
    if (!json_is_object(config))
        return error_set(error, ERROR_INPUT, "it must be an object with \"weights\"");
    if (!weights.object)
        return true;
    struct group *group = ARRAY_APPEND(quantisation->groups, quantisation->group_count);
    group->scheme = group_scheme(&weights, fields_member(config, "input_activations"));
    group->scheme.format = FORMAT_COMPRESSED_TENSORS;
    group->targets = patterns_new(quantisation->nested);
    const json_t *targets = fields_member(config, "targets");
    group->all_linear = !targets;
    group->all_linear |= json_contains_text(targets, "Linear");
    return !weights.failed && add_list(group->targets, config, "targets", error);
}

static bool add_groups(struct quantisation *quantisation, const json_t *config,
                       struct error *error) {
    const json_t *groups = fields_member(config, "config_groups");
    if ((groups && !json_is_object(groups)) || json_object_size(groups) > MAX_GROUPS)
        return error_set(error, ERROR_INPUT, "config_groups must be an object of at most %d groups",
                         MAX_GROUPS);
    const char *name;
    json_t *group;
    json_object_foreach ((json_t *)groups, name, group)
        if (!add_group(quantisation, group, error))
            return error_prefix(error, "%.60s", name);
    return true;
}

/* GPTQ leaves out the modules that its "dynamic" keys name after "-:". */
static bool add_ignored(struct quantisation *quantisation, const json_t *config,
                        struct error *error) {
    static const char *const lists[] = {"modules_to_not_convert", "ignored_layers", "ignore"};
    bool ok = true;
    for (size_t i = 0; i < ARRAY_LENGTH(lists) && ok; i++)
        ok = add_list(quantisation->ignored, config, lists[i], error);
    const char *key;
    json_t *unused;
    json_object_foreach (json_object_get(config, "dynamic"), key, unused) {
        if (!ok || !text_starts_with(key, "-:"))
            continue;
        char *pattern = xasprintf("re:%s", key + strlen("-:"));
        ok = patterns_add(quantisation->ignored, pattern, error);
        free(pattern);
    }
    return ok;
}

static bool read_config(struct quantisation *quantisation, const json_t *config,
                        struct error *error) {
    const char *method = json_get_string(config, "quant_method", NULL);
    if (!method)
        return error_set(error, ERROR_INPUT, "quant_method is missing");
    if (!add_ignored(quantisation, config, error))
        return false;
    if (!strcasecmp(method, "compressed-tensors") || !strcasecmp(method, "compressed_tensors"))
        return add_groups(quantisation, config, error);
    struct fields fields = {config, error};
    *ARRAY_APPEND(quantisation->groups, quantisation->group_count) =
        (struct group){method_scheme(&fields, method), .all_linear = true};
    return !fields.failed;
}

struct quantisation *quantisation_parse(const json_t *config, bool nested, struct error *error) {
    struct quantisation *quantisation = xcalloc(1, sizeof *quantisation);
    quantisation->nested = nested;
    quantisation->ignored = patterns_new(nested);
    bool empty = !config || (json_is_object(config) && !json_object_size(config));
    if (empty || read_config(quantisation, config, error))
        return quantisation;
    error_prefix(error, "quantization_config");
    quantisation_free(quantisation);
    return NULL;
}

void quantisation_free(struct quantisation *quantisation) {
    if (!quantisation)
        return;
    for (size_t i = 0; i < quantisation->group_count; i++)
        patterns_free(quantisation->groups[i].targets);
    patterns_free(quantisation->ignored);
    free(quantisation->groups);
    free(quantisation);
}

static bool match_any(struct patterns *patterns, const char *const *names, size_t count,
                      bool *matched, struct error *error) {
    *matched = false;
    for (size_t i = 0; patterns && i < count && !*matched; i++)
        if (!patterns_match(patterns, names[i], matched, error))
            return false;
    return true;
}

bool quantisation_scheme(struct quantisation *quantisation, const char *const *names, size_t count,
                         struct scheme *scheme, bool *excluded, struct error *error) {
    bool ignored;
    if (!match_any(quantisation->ignored, names, count, &ignored, error))
        return false;
    /* A group that names the module comes before one that takes every linear layer. */
    const struct group *chosen = NULL;
    bool named = false;
    for (size_t i = 0; i < quantisation->group_count && !ignored && !named; i++) {
        const struct group *group = &quantisation->groups[i];
        if (!match_any(group->targets, names, count, &named, error))
            return false;
        if (named || (group->all_linear && !chosen))
            chosen = group;
    }
    *scheme = chosen ? chosen->scheme : scheme_usual(QUANT_NONE);
    *excluded = !chosen && quantisation->group_count;
    return true;
}
