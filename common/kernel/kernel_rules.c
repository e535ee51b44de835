/* A manifest's space, default and constraints for one backend. */
#include "common/kernel/kernel.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/expr.h"

#include <stdlib.h>

enum {
    MAX_CONDITIONS = 64
};

struct conditions {
    struct expr *items[MAX_CONDITIONS];
    size_t count;
};

struct kernel_rules {
    struct space *space;
    json_t *default_config;
    struct conditions constraints;
    struct conditions search_limits;
    /* Reused by each question, since a search asks millions: {"M": batch}, and a config. */
    json_t *cell;
    json_t *config;
};

/* Merges a member of the backend's section into that of the whole manifest. */
static json_t *merged(json_t *const sections[2], const char *key, struct error *error) {
    json_t *result = json_object();
    for (size_t i = 0; i < 2; i++) {
        json_t *part = json_deep_copy(json_object_get(sections[i], key));
        if (part && json_object_update_new(result, part) != 0) {
            error_set(error, ERROR_INPUT, "\"%s\" must be an object", key);
            json_decref(result);
            return NULL;
        }
    }
    return result;
}

static bool is_numeric(const json_t *values) {
    int64_t number;
    for (size_t i = 0; i < json_array_size(values); i++) {
        if (!json_to_int(json_array_get(values, i), &number))
            return false;
    }
    return true;
}

/* A parameter is all integers or all text, however its values were quoted: grf_mode=256 is text. */
static json_t *as_type(const json_t *value, bool numeric) {
    int64_t number;
    if (numeric && json_to_int(value, &number))
        return json_integer(number);
    if (!numeric && json_is_integer(value))
        return json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    return json_deep_copy(value);
}

static bool set_values(json_t *parameters, const char *name, const json_t *values, bool numeric,
                       struct error *error) {
    json_t *typed = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(values); i++) {
        json_t *value = as_type(json_array_get(values, i), numeric);
        /* Text values reach compilers' command lines. */
        ok = numeric ? json_is_integer(value) : text_is_word(json_string_value(value), "_-.");
        json_array_append_new(typed, value);
    }
    json_object_set_new(parameters, name, typed);
    return ok || error_set(error, ERROR_INPUT, "the values of %s must be %s", name,
                           numeric ? "integers" : "integers, or words of letters and digits");
}

static bool build_space(struct kernel_rules *rules, json_t *parameters, const json_t *problem,
                        const json_t *overrides, struct error *error) {
    const char *name;
    json_t *values;
    json_object_foreach ((json_t *)overrides, name, values) {
        if (!json_object_get(parameters, name))
            return error_set(error, ERROR_INPUT, "the kernel has no parameter %s on this device",
                             name);
    }
    json_object_foreach (parameters, name, values) {
        if (!text_is_word(name, "_") || json_object_get(problem, name) ||
            json_object_get(rules->cell, name))
            return error_set(error, ERROR_INPUT,
                             "parameter \"%s\": a name is letters, digits and '_', and differs "
                             "from M and the problem's fields",
                             name);
        const json_t *override = json_object_get(overrides, name);
        if (!set_values(parameters, name, override ? override : values, is_numeric(values), error))
            return false;
    }
    rules->space = space_new(parameters, error);
    return rules->space;
}

static bool add_conditions(struct conditions *conditions, json_t *const sections[2],
                           const char *key, const json_t *const names[3], struct error *error) {
    for (size_t section = 0; section < 2; section++) {
        const json_t *list = json_object_get(sections[section], key);
        if (list && !json_is_array(list))
            return error_set(error, ERROR_INPUT, "\"%s\" must be a list of expressions", key);
        for (size_t i = 0; i < json_array_size(list); i++) {
            const char *source = json_string_value(json_array_get(list, i));
            if (!source || conditions->count == MAX_CONDITIONS)
                return error_set(error, ERROR_INPUT, "\"%s\" takes up to %d expressions in quotes",
                                 key, MAX_CONDITIONS);
            struct expr *expr = expr_parse(source, error);
            if (!expr)
                return error_prefix(error, "%s", key);
            conditions->items[conditions->count++] = expr;
            const char *unknown = expr_unknown_name(expr, names, 3);
            if (unknown)
                return error_set(error, ERROR_INPUT,
                                 "%s: in \"%s\": %s is not M, a parameter or a problem's field",
                                 key, source, unknown);
        }
    }
    return true;
}

static bool build_default(struct kernel_rules *rules, const json_t *given, struct error *error) {
    if (json_object_size(given) == 0)
        return true;
    rules->default_config = json_object();
    for (size_t i = 0; i < rules->space->parameter_count; i++) {
        const struct parameter *parameter = &rules->space->parameters[i];
        bool numeric = json_is_integer(json_array_get(parameter->values, 0));
        json_t *value = as_type(json_object_get(given, parameter->name), numeric);
        bool ok = numeric ? json_is_integer(value) : text_is_word(json_string_value(value), "_-.");
        json_object_set_new(rules->default_config, parameter->name, value);
        if (!ok)
            return error_set(error, ERROR_INPUT, "\"default\" needs %s for %s",
                             numeric ? "an integer" : "a word", parameter->name);
    }
    return json_object_size(given) == rules->space->parameter_count ||
           error_set(error, ERROR_INPUT, "\"default\" names something that is not a parameter");
}

struct kernel_rules *kernel_rules_new(const struct kernel *kernel, const char *backend,
                                      const json_t *overrides, struct error *error) {
    struct kernel_rules *rules = xcalloc(1, sizeof *rules);
    rules->cell = json_pack("{si}", "M", 1);
    rules->config = json_object();

    json_t *const sections[2] = {
        kernel->manifest, json_object_get(json_object_get(kernel->manifest, "backends"), backend)};
    const json_t *problem = json_object_get(kernel->manifest, "problem");
    json_t *parameters = merged(sections, "parameters", error);
    /* The runner's survey brings those of a kernel that leaves them to @triton.autotune. */
    if (parameters && !json_object_get(kernel->manifest, "parameters") &&
        text_equal(kernel->runner, "triton"))
        json_object_update_new(parameters, json_object_size(overrides)
                                               ? json_copy((json_t *)overrides)
                                               : json_pack("{s[i]}", "num_warps", 4));
    json_t *default_config = parameters ? merged(sections, "default", error) : NULL;
    const json_t *const names[3] = {parameters, problem, rules->cell};
    bool ok = default_config && build_space(rules, parameters, problem, overrides, error) &&
              build_default(rules, default_config, error) &&
              add_conditions(&rules->constraints, sections, "constraints", names, error) &&
              add_conditions(&rules->search_limits, sections, "search_limits", names, error);
    json_decref(parameters);
    json_decref(default_config);
    if (ok)
        return rules;
    kernel_rules_free(rules);
    return NULL;
}

void kernel_rules_free(struct kernel_rules *rules) {
    if (!rules)
        return;
    for (size_t i = 0; i < MAX_CONDITIONS; i++) {
        expr_free(rules->constraints.items[i]);
        expr_free(rules->search_limits.items[i]);
    }
    space_free(rules->space);
    json_decref(rules->default_config);
    json_decref(rules->cell);
    json_decref(rules->config);
    free(rules);
}

const struct space *kernel_rules_space(const struct kernel_rules *rules) {
    return rules->space;
}

const json_t *kernel_rules_default(const struct kernel_rules *rules) {
    return rules->default_config;
}

/* A condition that cannot be evaluated, such as one that divides by zero, counts as broken. */
static const char *first_broken(const struct kernel_rules *rules,
                                const struct conditions *conditions, const json_t *problem,
                                int64_t batch, const json_t *config) {
    json_integer_set(json_object_get(rules->cell, "M"), batch);
    const json_t *const scopes[] = {rules->cell, problem, config};
    for (size_t i = 0; i < conditions->count; i++) {
        const struct expr *expr = conditions->items[i];
        struct error ignored;
        int64_t holds;
        if (expr_evaluate(expr, scopes, 3, &holds, &ignored) ? !holds
                                                             : !expr_unknown_name(expr, scopes, 3))
            return expr_source(expr);
    }
    return NULL;
}

const char *kernel_rules_broken(const struct kernel_rules *rules, const json_t *problem,
                                int64_t batch, const json_t *config) {
    return first_broken(rules, &rules->constraints, problem, batch, config);
}

bool kernel_rules_searchable(const struct kernel_rules *rules, const json_t *problem, int64_t batch,
                             uint64_t config) {
    for (size_t i = 0; i < rules->space->parameter_count; i++) {
        const struct parameter *parameter = &rules->space->parameters[i];
        size_t index = space_value_index(rules->space, config, i);
        json_object_set_nocheck(rules->config, parameter->name,
                                json_array_get(parameter->values, index));
    }
    return !first_broken(rules, &rules->constraints, problem, batch, rules->config) &&
           !first_broken(rules, &rules->search_limits, problem, batch, rules->config);
}
