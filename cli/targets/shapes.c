/* --shape and --moe-shape. */
#include "cli/targets/plan.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The fields of the built-in operations' problems. */
static const struct field_rule {
    const char *name;
    const char *operations;
    int64_t least, most;
    const char *choices;
} field_rules[] = {
    {"E", "moe", 1, MAX_DIMENSION},
    {"N", "fp8-gemm|wna16-gemm|moe", 1, MAX_DIMENSION},
    {"K", "fp8-gemm|wna16-gemm", 1, MAX_DIMENSION},
    {"hidden", "moe", 1, MAX_DIMENSION},
    {"top_k", "moe", 1, MAX_DIMENSION},
    {"ep", "moe", 1, MODEL_MAX_TP},
    {"quant", "moe", .choices = QUANT_CHOICES},
    {"bits", "wna16-gemm", 4, 8},
    {"block_n", "fp8-gemm|moe", 0, MAX_DIMENSION},
    {"block_k", "fp8-gemm|moe", 0, MAX_DIMENSION},
    {"group_size", "wna16-gemm|moe", 0, MAX_DIMENSION},
    {"zero_points", "wna16-gemm|moe", 0, 1},
    {"g_idx", "wna16-gemm", 0, 1},
    {"bias", "moe", 0, 1},
    {"routing", "moe", .choices = "uniform|skewed"},
    {"dtype", "fp8-gemm|wna16-gemm|moe", .choices = "bfloat16|float16"},
};

static bool is_custom(const struct plan_kernel *kernel) {
    return text_equal(kernel->operation, "custom");
}

static json_t *size_names(const struct plan_kernel *kernel) {
    json_t *own = kernel->built_in ? NULL : json_object_get(kernel->opened->manifest, "shape");
    if (own || is_custom(kernel) || text_equal(kernel->operation, "moe"))
        return own ? json_incref(own) : json_array();
    return json_pack("[ss]", "N", "K");
}

static bool set_field(json_t *fields, const char *name, const char *value, struct error *error) {
    int64_t number;
    if (json_object_get(fields, name))
        return error_set(error, ERROR_INPUT, "%s is given twice", name);
    json_t *parsed = text_to_int(value, &number) ? json_integer(number) : json_text(value);
    return json_object_set_new(fields, name, parsed) == 0 ||
           error_set(error, ERROR_INPUT, "a field's name is not UTF-8");
}

static bool parse_sizes(const struct plan_kernel *kernel, char *sizes, json_t *fields,
                        struct error *error) {
    json_t *names = size_names(kernel);
    struct text form = {0};
    bool ok = true;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const char *size = strsep(&sizes, "xX");
        int64_t number;
        text_printf(&form, "%s%s", i ? "x" : "", name);
        ok = ok && size && text_to_int(size, &number) && set_field(fields, name, size, error);
    }
    if (!ok || sizes)
        ok = error_set(error, ERROR_INPUT, "%s takes %s%sNAME=VALUE fields", kernel->name,
                       form.length ? form.data : "", form.length ? " in integers, then " : "");
    text_free(&form);
    json_decref(names);
    return ok;
}

static bool parse_fields(const struct plan_kernel *kernel, const char *argument, json_t *fields,
                         struct error *error) {
    char *words = xstrdup(argument), *position = NULL;
    bool ok = true;
    for (char *word = strtok_r(words, ", ", &position); word && ok;
         word = strtok_r(NULL, ", ", &position)) {
        char *value = strchr(word, '=');
        if (value)
            *value++ = '\0';
        ok = value ? set_field(fields, word, value, error)
                   : parse_sizes(kernel, word, fields, error);
    }
    free(words);
    return ok;
}

static bool check_field(const char *operation, const char *name, const json_t *value,
                        struct error *error) {
    struct text known = {0};
    const struct field_rule *rule = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(field_rules); i++) {
        if (!text_is_choice(operation, field_rules[i].operations))
            continue;
        text_printf(&known, " %s", field_rules[i].name);
        rule = text_equal(name, field_rules[i].name) ? &field_rules[i] : rule;
    }
    if (!rule)
        error_set(error, ERROR_INPUT, "%s has no field %.60s, only%s", operation, name, known.data);
    text_free(&known);
    if (!rule)
        return false;
    if (rule->choices)
        return (json_is_string(value) && text_is_choice(json_string_value(value), rule->choices)) ||
               error_set(error, ERROR_INPUT, "%s must be one of %s", name, rule->choices);
    int64_t number = json_integer_value(value);
    return (json_is_integer(value) && number >= rule->least && number <= rule->most) ||
           error_set(error, ERROR_INPUT, "%s must be an integer from %" PRId64 " to %" PRId64, name,
                     rule->least, rule->most);
}

/* Takes the quantisation from the shape's own field, else from the flag, else from the kernel. */
static enum quant quant_of(const struct plan *plan, const struct plan_kernel *kernel,
                           const json_t *fields) {
    const char *name = json_get_string(fields, "quant", options_text(plan->options, "quant"));
    enum quant quant;
    if (!quant_parse(name ? name : kernel->only_quant, &quant))
        quant = QUANT_NONE;
    if (text_equal(kernel->operation, "wna16-gemm"))
        return quant == QUANT_W8A16 ? quant : QUANT_W4A16;
    return text_equal(kernel->operation, "fp8-gemm") ? QUANT_FP8_BLOCK : quant;
}

static void add_defaults(const struct plan *plan, const struct plan_kernel *kernel,
                         json_t *fields) {
    struct model_layer source = {0};
    struct rank_layer layer = {&source, .experts = text_equal(kernel->operation, "moe"), .ep = 1,
                               .scheme = scheme_usual(quant_of(plan, kernel, fields))};
    json_t *defaults = rank_layer_problem(&layer, kernel->operation);
    json_object_update_missing(fields, defaults);
    json_decref(defaults);
}

static bool check_required(const char *operation, const json_t *fields, struct error *error) {
    static const char *const required[] = {"E", "N", "K", "hidden", "top_k"};
    bool moe = text_equal(operation, "moe");
    for (size_t i = 0; i < ARRAY_LENGTH(required); i++) {
        bool needed = text_is_choice(required[i], moe ? "E|N|hidden|top_k" : "N|K");
        if (needed && !json_object_get(fields, required[i]))
            return error_set(error, ERROR_INPUT, "%s is missing, as in %s", required[i],
                             moe ? "E=128,N=768,hidden=2048,top_k=8" : "4096x7168");
    }
    return true;
}

static bool check_together(const char *operation, const json_t *fields, struct error *error) {
    const char *quant = json_get_string(fields, "quant", "");
    int64_t block_n = json_get_int(fields, "block_n", 0);
    int64_t block_k = json_get_int(fields, "block_k", 0);
    int64_t group = json_get_int(fields, "group_size", 0);
    bool blocked = text_equal(operation, "fp8-gemm") || text_equal(quant, "fp8-block");
    if (blocked ? !block_n || !block_k : block_n || block_k)
        return error_set(error, ERROR_INPUT,
                         "block FP8, and nothing else, has block_n and block_k");
    if (json_get_int(fields, "bits", 4) % 4)
        return error_set(error, ERROR_INPUT, "bits must be 4 or 8");
    if (!text_equal(operation, "moe"))
        return !group || json_get_int(fields, "K", 0) % group == 0 ||
               error_set(error, ERROR_INPUT, "group_size=%" PRId64 " does not divide K", group);
    if (text_is_choice(quant, "w4a16|w8a16") != (group > 0) ||
        (!group && json_get_int(fields, "zero_points", 0)))
        return error_set(error, ERROR_INPUT,
                         "w4a16 and w8a16, and nothing else, have a group_size and zero_points");
    if (group &&
        (json_get_int(fields, "N", 0) % group || json_get_int(fields, "hidden", 0) % group))
        return error_set(error, ERROR_INPUT, "group_size=%" PRId64 " must divide N and hidden",
                         group);
    int64_t experts = json_get_int(fields, "E", 0) * json_get_int(fields, "ep", 1);
    return json_get_int(fields, "top_k", 0) <= experts ||
           error_set(error, ERROR_INPUT, "top_k is more than the %" PRId64 " experts", experts);
}

/* A user's kernel has its manifest to check and complete its problems. */
static bool complete_fields(const struct plan *plan, const struct plan_kernel *kernel,
                            json_t *fields, struct error *error) {
    if (!kernel->built_in)
        return true;
    const char *name;
    json_t *value;
    json_object_foreach (fields, name, value)
        if (!check_field(kernel->operation, name, value, error))
            return false;
    if (!check_required(kernel->operation, fields, error))
        return false;
    add_defaults(plan, kernel, fields);
    return check_together(kernel->operation, fields, error);
}

static bool add_shape(struct plan *plan, const char *flag, const char *argument,
                      struct error *error) {
    bool moe = text_equal(flag, "moe-shape"), taken = false, ok = true;
    for (size_t i = 0; i < plan->kernel_count && ok; i++) {
        struct plan_kernel *kernel = &plan->kernels[i];
        if (text_equal(kernel->operation, "moe") != moe)
            continue;
        json_t *fields = json_object();
        ok = parse_fields(kernel, argument, fields, error) &&
             complete_fields(plan, kernel, fields, error);
        if (ok && plan_kernel_takes(kernel, kernel->operation, fields)) {
            json_t *row = plan_add_row(plan, moe ? "--moe-shape" : "--shape", fields);
            json_object_set_new(row, "kind",
                                json_string(is_custom(kernel) ? "custom"
                                            : moe             ? "moe"
                                                              : "dense"));
            ok = plan_add_problem(plan, kernel, fields, NULL, row, error);
            taken = true;
        }
        json_decref(fields);
    }
    if (ok && !taken)
        ok = error_set(error, ERROR_INPUT, "no kernel that --kernel names computes it");
    return ok || error_prefix(error, "--%s %.200s", flag, argument);
}

/* Without a shape, a custom kernel is tuned on its manifest's default problem. */
static bool add_default_problems(struct plan *plan, struct error *error) {
    json_t *none = json_object();
    bool ok = true;
    for (size_t i = 0; i < plan->kernel_count && ok; i++) {
        if (!is_custom(&plan->kernels[i]))
            continue;
        json_t *row = plan_add_row(plan, "default", none);
        json_object_set_new(row, "kind", json_string("custom"));
        ok = plan_add_problem(plan, &plan->kernels[i], none, NULL, row, error) ||
             error_prefix(error, "give --shape");
    }
    json_decref(none);
    return ok;
}

bool plan_add_shapes(struct plan *plan, struct error *error) {
    static const char *const flags[] = {"shape", "moe-shape"};
    const struct options *options = plan->options;
    for (size_t flag = 0; flag < ARRAY_LENGTH(flags); flag++)
        for (size_t i = 0; i < options_count(options, flags[flag]); i++)
            if (!add_shape(plan, flags[flag], options_at(options, flags[flag], i), error))
                return false;
    const char *quant = options_text(options, "quant");
    if (!options_given(options, "shape"))
        return add_default_problems(plan, error);
    if (!plan->narrowed && quant && !text_equal(quant, "fp8-block"))
        plan_warn(plan, "--shape means the block-FP8 GEMM whatever --quant says; for int4 and "
                        "int8, add --kernel native-wna16-gemm");
    return true;
}
