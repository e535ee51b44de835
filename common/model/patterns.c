#include "common/model/patterns.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fnmatch.h>
#include <glib.h>
#include <pcre2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PATTERN_BYTES = 4096,
    MAX_EXPRESSIONS = 4096,
    MAX_MATCH_STEPS = 200000,
    MAX_SECONDS = 10,
    MAX_MODULE_BYTES = 160,
};

struct expression {
    char *source;
    pcre2_code *code; /* NULL for a glob */
};

struct patterns {
    bool nested;
    GHashTable *names; /* a set */
    struct expression *expressions;
    size_t expression_count;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    double deadline;
};

struct patterns *patterns_new(bool nested) {
    struct patterns *patterns = xcalloc(1, sizeof *patterns);
    patterns->nested = nested;
    patterns->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    patterns->match = pcre2_match_data_create(1, NULL);
    patterns->limits = pcre2_match_context_create(NULL);
    pcre2_set_match_limit(patterns->limits, MAX_MATCH_STEPS);
    patterns->deadline = clock_now() + MAX_SECONDS;
    return patterns;
}

void patterns_free(struct patterns *patterns) {
    if (!patterns)
        return;
    for (size_t i = 0; i < patterns->expression_count; i++) {
        free(patterns->expressions[i].source);
        pcre2_code_free(patterns->expressions[i].code);
    }
    free(patterns->expressions);
    pcre2_match_data_free(patterns->match);
    pcre2_match_context_free(patterns->limits);
    g_hash_table_destroy(patterns->names);
    free(patterns);
}

/* Checkpoints differ in what stands before "layers". A vision tower's prefix is none of these, so
 * its modules never match the text model's. */
static const char *skip_text_prefixes(const char *name) {
    static const char *const prefixes[] = {"model.", "language_model.", "thinker.", "backbone."};
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes);) {
        bool found = text_starts_with(name, prefixes[i]);
        name += found ? strlen(prefixes[i]) : 0;
        i = found ? 0 : i + 1;
    }
    return name;
}

static void add_name(struct patterns *patterns, const char *name) {
    name = skip_text_prefixes(name);
    name += *name == '.';
    size_t length = strlen(name) - text_ends_with(name, ".");
    g_hash_table_add(patterns->names, g_strndup(name, length));
}

bool patterns_is_name(const char *pattern) {
    return !text_starts_with(pattern, "re:") && !strpbrk(pattern, "*?[");
}

bool patterns_add(struct patterns *patterns, const char *pattern, struct error *error) {
    bool regular = text_starts_with(pattern, "re:");
    if (strlen(pattern) > MAX_PATTERN_BYTES)
        return error_set(error, ERROR_INPUT, "a module pattern is longer than %d bytes",
                         MAX_PATTERN_BYTES);
    if (patterns_is_name(pattern)) {
        add_name(patterns, pattern);
        return true;
    }
    if (patterns->expression_count == MAX_EXPRESSIONS)
        return error_set(error, ERROR_INPUT, "a module list has more than %d patterns",
                         MAX_EXPRESSIONS);
    pcre2_code *code = NULL;
    if (regular) {
        int fault;
        PCRE2_SIZE offset;
        code = pcre2_compile((PCRE2_SPTR)pattern + strlen("re:"), PCRE2_ZERO_TERMINATED,
                             PCRE2_ANCHORED, &fault, &offset, NULL);
        if (!code) {
            PCRE2_UCHAR why[256];
            pcre2_get_error_message(fault, why, sizeof why);
            return error_set(error, ERROR_INPUT, "\"%.100s\" is no regular expression: %s", pattern,
                             (const char *)why);
        }
    }
    *ARRAY_APPEND(patterns->expressions, patterns->expression_count) =
        (struct expression){xstrdup(pattern), code};
    return true;
}

/* Any run of whole components counts, so "gate" names the router and not gate_proj. But "layers.0"
 * is the model's own first layer, and not a draft's "mtp.layers.0". */
static bool names_match(const struct patterns *patterns, const char *module) {
    char run[MAX_MODULE_BYTES];
    for (const char *start = module; *start; start += strcspn(start, "."), start += *start == '.') {
        if (start != module && text_starts_with(start, "layers."))
            continue;
        for (const char *end = start; *end; end += *end == '.') {
            end += strcspn(end, ".");
            snprintf(run, sizeof run, "%.*s", (int)(end - start), start);
            if (g_hash_table_contains(patterns->names, run))
                return true;
        }
    }
    return false;
}

static bool glob_matches(const char *glob, const char *full_name) {
    char name[MAX_MODULE_BYTES];
    snprintf(name, sizeof name, "%s", full_name);
    for (char *end = name + strlen(name); end; end = strrchr(name, '.')) {
        *end = '\0';
        if (!fnmatch(glob, name, 0) ||
            !fnmatch(skip_text_prefixes(glob), skip_text_prefixes(name), 0))
            return true;
    }
    return false;
}

static bool expressions_match(struct patterns *patterns, const char *prefix, const char *module,
                              bool *matched, struct error *error) {
    char name[MAX_MODULE_BYTES];
    snprintf(name, sizeof name, "%s%s", prefix, module);
    for (size_t i = 0; i < patterns->expression_count && !*matched; i++) {
        const struct expression *expression = &patterns->expressions[i];
        int result = PCRE2_ERROR_NOMATCH;
        if (expression->code)
            result = pcre2_match(expression->code, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0,
                                 patterns->match, patterns->limits);
        *matched = expression->code ? result >= 0 : glob_matches(expression->source, name);
        if (result < PCRE2_ERROR_NOMATCH || clock_now() > patterns->deadline)
            return error_set(error, ERROR_INPUT, "the module pattern \"%.100s\" takes too long",
                             expression->source);
    }
    return true;
}

bool patterns_match(struct patterns *patterns, const char *module, bool *matched,
                    struct error *error) {
    *matched = names_match(patterns, module);
    if (text_starts_with(module, "mtp."))
        return expressions_match(patterns, "", module, matched, error);
    if (!patterns->nested)
        return expressions_match(patterns, "model.", module, matched, error);
    return expressions_match(patterns, "language_model.model.", module, matched, error) &&
           expressions_match(patterns, "model.language_model.", module, matched, error);
}
