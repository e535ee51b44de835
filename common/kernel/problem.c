/* The fields of a kernel's problems, as its manifest declares them. */
#include "common/kernel/problem.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/kernel/expr.h"

#include <glib.h>

static bool check_fields(json_t *fields, struct error *error) {
    const char *name;
    json_t *value;
    int64_t number;
    if (!json_is_object(fields))
        return error_set(error, ERROR_INPUT, "needs \"problem\": {\"N\": null, ...}");
    json_object_foreach (fields, name, value) {
        if (!text_is_word(name, "_") || text_equal(name, "M"))
            return error_set(error, ERROR_INPUT,
                             "problem field \"%s\": a name is letters, digits and '_', and M is "
                             "the batch size",
                             name);
        if (json_to_int(value, &number))
            json_object_set_new(fields, name, json_integer(number));
        else if (!json_is_null(value) && !json_is_string(value))
            return error_set(error, ERROR_INPUT,
                             "problem field %s must be null (required), an integer or text", name);
    }
    return true;
}

static bool check_shape(const json_t *shape, const json_t *fields, struct error *error) {
    bool ok = !shape || json_is_array(shape);
    for (size_t i = 0; ok && i < json_array_size(shape); i++) {
        const char *name = json_string_value(json_array_get(shape, i));
        ok = name && json_object_get(fields, name);
    }
    return ok || error_set(error, ERROR_INPUT, "\"shape\" must list fields of \"problem\"");
}

static bool check_choices(json_t *choices, const json_t *fields, struct error *error) {
    bool ok = !choices || json_is_object(choices);
    const char *name;
    json_t *values;
    json_object_foreach (choices, name, values)
        ok = ok && json_object_get(fields, name) && json_array_size(values);
    return ok ||
           error_set(error, ERROR_INPUT, "\"choices\" must give lists for fields of \"problem\"");
}

static bool check_rules(json_t *rules, const json_t *fields, struct error *error) {
    bool ok = !rules || json_is_object(rules);
    const char *source;
    json_t *message;
    json_object_foreach (rules, source, message) {
        struct expr *rule = expr_parse(source, error);
        if (!rule)
            return error_prefix(error, "\"problem_rules\"");
        ok = ok && json_is_string(message) && !expr_unknown_name(rule, &fields, 1);
        expr_free(rule);
    }
    return ok || error_set(error, ERROR_INPUT,
                           "\"problem_rules\" must map expressions over the fields of \"problem\" "
                           "to messages");
}

bool problem_check_manifest(const json_t *manifest, struct error *error) {
    json_t *fields = json_object_get(manifest, "problem");
    return check_fields(fields, error) &&
           check_shape(json_object_get(manifest, "shape"), fields, error) &&
           check_choices(json_object_get(manifest, "choices"), fields, error) &&
           check_rules(json_object_get(manifest, "problem_rules"), fields, error);
}

static bool check_choice(const struct kernel *kernel, const char *name, const json_t *value,
                         struct error *error) {
    const json_t *choices = json_object_get(json_object_get(kernel->manifest, "choices"), name);
    for (size_t i = 0; i < json_array_size(choices); i++)
        if (json_equal(json_array_get(choices, i), value))
            return true;
    g_autofree char *list = choices ? json_compact(choices) : NULL;
    return !choices || error_set(error, ERROR_INPUT, "%s must be one of %s", name, list);
}

bool kernel_computes(const struct kernel *kernel, const json_t *fields, struct error *error) {
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)fields, name, value)
        if (!check_choice(kernel, name, value, error))
            return false;
    return true;
}

bool kernel_has_field(const struct kernel *kernel, const char *name) {
    return json_object_get(json_object_get(kernel->manifest, "problem"), name);
}

static bool set_field(json_t *problem, const char *name, const json_t *declared,
                      const json_t *given, struct error *error) {
    const json_t *value = given ? given : declared;
    if (json_is_string(declared)) {
        json_object_set_new(problem, name, json_deep_copy(value));
        return text_is_word(json_string_value(value), "_-.") ||
               error_set(error, ERROR_INPUT, "%s must be a word, such as %s", name,
                         json_string_value(declared));
    }
    if (json_is_null(value))
        return error_set(error, ERROR_INPUT, "%s is missing", name);
    int64_t number, least = json_is_null(declared);
    if (!json_to_int(value, &number) || number < least || number > MAX_DIMENSION)
        return error_set(error, ERROR_INPUT, "%s must be an integer from %d to %d", name,
                         (int)least, MAX_DIMENSION);
    json_object_set_new(problem, name, json_integer(number));
    return true;
}

static bool refuse_field(json_t *declared, const char *unknown, struct error *error) {
    g_autoptr(GString) known = g_string_new(NULL);
    const char *name;
    json_t *value;
    json_object_foreach (declared, name, value)
        g_string_append_printf(known, "%s %s", known->len ? "" : ", only", name);
    return error_set(error, ERROR_INPUT, "it has no field %.60s%s", unknown, known->str);
}

json_t *kernel_problem(const struct kernel *kernel, const json_t *fields, struct error *error) {
    json_t *declared = json_object_get(kernel->manifest, "problem"), *problem = json_object();
    const char *name;
    json_t *value;
    bool ok = true;
    json_object_foreach ((json_t *)fields, name, value)
        ok = ok && (json_object_get(declared, name) || refuse_field(declared, name, error));
    json_object_foreach (declared, name, value)
        ok = ok && set_field(problem, name, value, json_object_get(fields, name), error);
    /* So that a field which a kernel gains leaves its earlier problems what they were. */
    json_object_foreach (declared, name, value)
        if (json_contains_text(json_object_get(kernel->manifest, "omitted_at_default"), name) &&
            json_equal(json_object_get(problem, name), value))
            json_object_del(problem, name);
    if (ok && kernel_computes(kernel, problem, error))
        return problem;
    error_prefix(error, "%s", kernel->name);
    json_decref(problem);
    return NULL;
}

bool kernel_check_problem(const struct kernel *kernel, const json_t *problem, struct error *error) {
    const char *source;
    json_t *message;
    json_object_foreach (json_object_get(kernel->manifest, "problem_rules"), source, message) {
        struct expr *rule = expr_parse(source, error);
        int64_t holds = 0;
        bool ok = rule && expr_evaluate(rule, &problem, 1, &holds, error) && holds;
        expr_free(rule);
        if (!ok)
            return error_set(error, ERROR_INPUT, "%s", json_string_value(message));
    }
    return true;
}
