#include "common/model/quantisation.h"

#include "common/base/memory.h"
#include "common/model/fields.h"
#include "common/model/patterns.h"

#include <stdlib.h>

enum {
    MAX_RULES = 1024
};

struct rule {
    struct scheme scheme;
    struct patterns *modules;
};

struct quantisation {
    bool nested;
    enum checkpoint_format format;
    struct patterns *ignored;
    struct rule *rules;
    size_t rule_count;
    struct scheme otherwise;
};

struct quantisation *quantisation_new(bool nested, enum checkpoint_format format) {
    struct quantisation *quantisation = xcalloc(1, sizeof *quantisation);
    *quantisation = (struct quantisation){nested, format, patterns_new(nested)};
    return quantisation;
}

void quantisation_free(struct quantisation *quantisation) {
    if (!quantisation)
        return;
    for (size_t i = 0; i < quantisation->rule_count; i++)
        patterns_free(quantisation->rules[i].modules);
    patterns_free(quantisation->ignored);
    free(quantisation->rules);
    free(quantisation);
}

bool quantisation_ignore(struct quantisation *quantisation, const json_t *object, const char *key,
                         struct error *error) {
    struct fields fields = {object, error};
    const json_t *list = fields_array(&fields, key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *pattern = json_string_value(json_array_get(list, i));
        if (!pattern)
            return error_set(error, ERROR_INPUT, "%s must list module names", key);
        if (!patterns_add(quantisation->ignored, pattern, error))
            return error_prefix(error, "%s", key);
    }
    return !fields.failed;
}

static struct scheme as_stored(const struct quantisation *quantisation, struct scheme scheme) {
    scheme.format = quantisation->format;
    return scheme.quant == QUANT_NONE ? scheme_usual(QUANT_NONE) : scheme;
}

/* Some checkpoints name each of many thousand modules, so names of one scheme share a rule. A
 * pattern joins only the last rule, since patterns overlap and their order decides. */
bool quantisation_add_rule(struct quantisation *quantisation, const char *pattern,
                           struct scheme scheme, struct error *error) {
    size_t count = quantisation->rule_count;
    scheme = as_stored(quantisation, scheme);
    for (size_t i = count && !patterns_is_name(pattern) ? count - 1 : 0; i < count; i++)
        if (scheme_equal(&quantisation->rules[i].scheme, &scheme))
            return patterns_add(quantisation->rules[i].modules, pattern, error);
    if (count == MAX_RULES)
        return error_set(error, ERROR_INPUT, "it has more than %d rules", MAX_RULES);
    struct rule *rule = ARRAY_APPEND(quantisation->rules, quantisation->rule_count);
    *rule = (struct rule){scheme, patterns_new(quantisation->nested)};
    return patterns_add(rule->modules, pattern, error);
}

void quantisation_add_default(struct quantisation *quantisation, struct scheme scheme) {
    if (quantisation->otherwise.quant == QUANT_NONE)
        quantisation->otherwise = as_stored(quantisation, scheme);
}

static bool match_any(struct patterns *patterns, const char *const *names, bool *matched,
                      struct error *error) {
    for (*matched = false; *names && !*matched; names++)
        if (!patterns_match(patterns, *names, matched, error))
            return false;
    return true;
}

bool quantisation_scheme(struct quantisation *quantisation, const char *const *names,
                         struct scheme *scheme, bool *excluded, struct error *error) {
    bool decided;
    if (!match_any(quantisation->ignored, names, &decided, error))
        return false;
    *scheme = decided ? scheme_usual(QUANT_NONE) : quantisation->otherwise;
    for (size_t i = 0; i < quantisation->rule_count && !decided; i++) {
        if (!match_any(quantisation->rules[i].modules, names, &decided, error))
            return false;
        if (decided)
            *scheme = quantisation->rules[i].scheme;
    }
    *excluded = scheme->quant == QUANT_NONE &&
                (quantisation->rule_count || quantisation->otherwise.quant != QUANT_NONE);
    return true;
}
