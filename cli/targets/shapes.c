/* --shape and --moe-shape. */
#include "cli/targets/plan.h"
#include "cli/targets/targets.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

static bool has_operation(const struct kernel *kernel, const char *operation) {
    return text_equal(kernel->operation, operation);
}

static json_t *size_names(const struct kernel *kernel) {
    json_t *own = json_object_get(kernel->manifest, "shape");
    if (own || has_operation(kernel, "custom") || has_operation(kernel, "moe"))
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

static bool parse_sizes(const struct kernel *kernel, char *sizes, json_t *fields,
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

static bool parse_fields(const struct kernel *kernel, const char *argument, json_t *fields,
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

/* Takes the quantisation from the shape's own field, else from the flag, else from the kernel. */
static enum quant quant_of(const struct plan *plan, const struct kernel *kernel,
                           const json_t *fields) {
    const char *name = json_get_string(fields, "quant", options_text(plan->options, "quant"));
    const json_t *defaults = json_object_get(kernel->manifest, "problem");
    enum quant quant;
    if (!quant_parse(name ? name : json_get_string(defaults, "quant", NULL), &quant))
        quant = QUANT_NONE;
    if (has_operation(kernel, "wna16-gemm"))
        return quant == QUANT_W8A16 ? quant : QUANT_W4A16;
    return has_operation(kernel, "fp8-gemm") ? QUANT_FP8_BLOCK : quant;
}

/* Adds the usual block or group size of the quantisation. */
static void add_scheme(const struct plan *plan, const struct kernel *kernel, json_t *fields) {
    struct model_layer source = {0};
    struct rank_layer layer = {&source, .experts = has_operation(kernel, "moe"), .ep = 1,
                               .scheme = scheme_usual(quant_of(plan, kernel, fields))};
    json_t *usual = rank_layer_problem(&layer, kernel->operation), *value;
    const char *name;
    json_object_foreach (usual, name, value)
        if (!json_object_get(fields, name) && (json_is_string(value) || json_integer_value(value)))
            json_object_set(fields, name, value);
    json_decref(usual);
}

static bool add_problem(struct plan *plan, struct plan_kernel *taker, const char *layer,
                        const json_t *fields, struct error *error) {
    const struct kernel *kernel = taker->opened;
    json_t *problem = plan_whole_problem(plan, kernel, fields, NULL, error);
    bool ok = problem && kernel_check_problem(kernel, problem, error);
    if (ok) {
        json_t *sizes = json_copy((json_t *)fields);
        if (kernel->built_in)
            json_object_update_missing(sizes, problem);
        json_t *row = plan_add_row(plan, layer, sizes);
        json_object_set_new(row, "kind", json_string(plan_kind_of(kernel)));
        ok = plan_add_problem(plan, taker, problem, NULL, row, error);
        json_decref(sizes);
    }
    json_decref(problem);
    return ok;
}

static bool means_int8(const struct options *options) {
    return options_given(options, "plugin") &&
           text_equal(options_text(options, "quant"), quant_name(QUANT_INT8_W8A8));
}

/* The fields of a kernel that is named alone may always follow --shape. */
static bool is_meant(const struct plan *plan, const struct kernel *kernel, const char *flag,
                     const char *argument) {
    if (text_equal(flag, "--moe-shape"))
        return has_operation(kernel, "moe");
    if (!plan->narrowed)
        return has_operation(kernel, means_int8(plan->options) ? "int8-gemm" : "fp8-gemm");
    return !has_operation(kernel, "moe") || (plan->kernel_count == 1 && strchr(argument, '='));
}

static bool add_shape(struct plan *plan, const char *flag, const char *argument,
                      struct error *error) {
    struct error refusal = {.message = "no kernel that --kernel names computes it"};
    bool taken = false, ok = true;
    for (size_t i = 0; i < plan->kernel_count && ok; i++) {
        const struct kernel *kernel = plan->kernels[i].opened;
        if (!is_meant(plan, kernel, flag, argument))
            continue;
        json_t *fields = json_object();
        ok = parse_fields(kernel, argument, fields, error);
        if (kernel->built_in)
            add_scheme(plan, kernel, fields);
        if (ok && kernel_computes(kernel, fields, &refusal) &&
            plan_kernel_takes(&plan->kernels[i], kernel->operation, fields)) {
            ok = add_problem(plan, &plan->kernels[i], flag, fields, error);
            taken = true;
        }
        json_decref(fields);
    }
    if (ok && !taken)
        ok = error_set(error, ERROR_INPUT, "%s", refusal.message);
    return ok || error_prefix(error, "%s %.200s", flag, argument);
}

/* Without a shape, a custom kernel is tuned on its manifest's default problem. A built-in one gets
 * its problems from a model or a log, if there is any. */
static bool add_default_problems(struct plan *plan, struct error *error) {
    json_t *none = json_object();
    bool ok = true;
    for (size_t i = 0; plan->narrowed && i < plan->kernel_count && ok; i++) {
        const struct kernel *kernel = plan->kernels[i].opened;
        if (has_operation(kernel, "custom") && !(kernel->built_in && targets_given(plan->options)))
            ok = add_problem(plan, &plan->kernels[i], "default", none, error) ||
                 error_prefix(error, "give --shape");
    }
    json_decref(none);
    return ok;
}

bool plan_add_shapes(struct plan *plan, struct error *error) {
    static const char *const flags[] = {"--shape", "--moe-shape"};
    const struct options *options = plan->options;
    for (size_t flag = 0; flag < ARRAY_LENGTH(flags); flag++) {
        const char *name = flags[flag] + strlen("--");
        for (size_t i = 0; i < options_count(options, name); i++)
            if (!add_shape(plan, flags[flag], options_at(options, name, i), error))
                return false;
    }
    const char *quant = options_text(options, "quant");
    if (!options_given(options, "shape"))
        return add_default_problems(plan, error);
    if (!plan->narrowed && quant && !text_equal(quant, "fp8-block") && !means_int8(options))
        plan_warn(plan, "--shape means the block-FP8 GEMM whatever --quant says; for int4 and "
                        "int8, add --kernel native-wna16-gemm, and for int8-w8a8, --plugin");
    return true;
}
