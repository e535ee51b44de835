#include "cli/options.h"

#include "cli/command.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct given {
    const struct option_spec *spec; /* NULL for an argument that is no flag */
    char *value;
    bool typed;
};

struct options {
    const struct command *command;
    struct given *given;
    size_t count;
    const char **passed_on;
};

const struct option_spec *command_option(const struct command *command, size_t index) {
    for (size_t table = 0; table <= COMMAND_MAX_TABLES; table++) {
        const struct option_spec *spec =
            table < COMMAND_MAX_TABLES ? command->tables[table] : common_options;
        if (table < COMMAND_MAX_TABLES && spec == common_options)
            continue;
        for (; spec && spec->name; spec++) {
            if (index-- == 0)
                return spec;
        }
    }
    return NULL;
}

const char *option_variable(const struct option_spec *spec, char name[64]) {
    snprintf(name, 64, "TUNEFLEET_%s", spec->name);
    for (char *at = name; *at; at++)
        *at = *at == '-' ? '_' : (char)toupper((unsigned char)*at);
    return name;
}

static const struct option_spec *find(const struct command *command, const char *name,
                                      size_t length) {
    const struct option_spec *spec;
    for (size_t i = 0; (spec = command_option(command, i)); i++) {
        if (strlen(spec->name) == length && strncmp(spec->name, name, length) == 0)
            break;
    }
    return spec;
}

static const struct option_spec *declared(const struct options *options, const char *name) {
    const struct option_spec *spec = name ? find(options->command, name, strlen(name)) : NULL;
    assert(spec || !name);
    return spec;
}

static bool check_number(const struct option_spec *spec, const char *value, struct error *error) {
    int64_t whole = 0;
    double number = 0;
    bool is_int = spec->type == OPTION_INT;
    bool ok = is_int ? text_to_int(value, &whole) : text_to_real(value, &number);
    number = is_int ? (double)whole : number;
    if (ok && number >= spec->min && (spec->max == 0 || number <= spec->max))
        return true;
    if (spec->repeats && strchr(value, ','))
        return error_set(error, ERROR_INPUT, "takes one number; repeat the flag for several");
    const char *kind = is_int ? "a whole number" : "a number";
    if (spec->max == 0)
        return error_set(error, ERROR_INPUT, "must be %s of at least %.15g, not \"%s\"", kind,
                         spec->min, value);
    return error_set(error, ERROR_INPUT, "must be %s from %.15g to %.15g, not \"%s\"", kind,
                     spec->min, spec->max, value);
}

/* A shell leaves the ~ of --flag=~/x as it is, and so does a unit file. */
static char *expand_home(const char *value) {
    const char *home = getenv("HOME");
    return home && text_starts_with(value, "~/") ? xasprintf("%s%s", home, value + 1)
                                                 : xstrdup(value);
}

/* `origin` is the flag as it was typed, or the variable's name. */
static bool add(struct options *options, const struct option_spec *spec, const char *value,
                const char *origin, struct error *error) {
    bool ok = true;
    if (spec->type == OPTION_INT || spec->type == OPTION_REAL)
        ok = check_number(spec, value, error);
    else if (spec->choices && !text_is_choice(value, spec->choices))
        ok = error_set(error, ERROR_INPUT, "must be one of %s, not \"%s\"", spec->choices, value);
    else if (!*value)
        ok = error_set(error, ERROR_INPUT, "the value is empty");
    if (!ok)
        return error_prefix(error, "%.*s", (int)strcspn(origin, "="), origin);
    *ARRAY_APPEND(options->given, options->count) =
        (struct given){spec, expand_home(value), origin[0] == '-'};
    return true;
}

static bool refuse_unknown(const struct command *command, const char *word, struct error *error) {
    int length = (int)strcspn(word, "="), dashes = (int)strspn(word, "-");
    char bare[TEXT_MAX_WORD];
    snprintf(bare, sizeof bare, "%.*s", length - dashes, word + dashes);
    const struct option_spec *spec, *closest = NULL;
    size_t longest = 1;
    for (size_t i = 0; (spec = command_option(command, i)); i++) {
        size_t shared = spec->known_as && text_is_choice(bare, spec->known_as)
                            ? SIZE_MAX
                            : text_shared_prefix(bare, spec->name);
        if (shared > longest)
            longest = shared, closest = spec;
    }
    if (closest)
        return error_set(error, ERROR_INPUT, "%s has no flag %.*s; did you mean --%s?",
                         command->name, length, word, closest->name);
    return error_set(error, ERROR_INPUT, "%s has no flag %.*s; see `tunefleet %s --help`",
                     command->name, length, word, command->name);
}

/* Takes the flag at `*at`, and its value. */
static bool parse_flag(struct options *options, int argc, char **argv, int *at,
                       struct error *error) {
    const char *word = text_equal(argv[*at], "-h") ? "--help" : argv[*at];
    const char *equals = strchr(word, '=');
    const struct option_spec *spec =
        word[1] == '-' ? find(options->command, word + 2, strcspn(word + 2, "=")) : NULL;
    if (!spec)
        return refuse_unknown(options->command, word, error);
    if (spec->type == OPTION_FLAG)
        return equals ? error_set(error, ERROR_INPUT, "--%s takes no value", spec->name)
                      : add(options, spec, "1", word, error);
    if (!equals && (*at + 1 == argc || text_starts_with(argv[*at + 1], "--")))
        return error_set(error, ERROR_INPUT, "--%s needs a value", spec->name);
    return add(options, spec, equals ? equals + 1 : argv[++*at], word, error);
}

static bool read_environment(struct options *options, struct error *error) {
    const struct option_spec *spec;
    for (size_t i = 0; (spec = command_option(options->command, i)); i++) {
        char name[64];
        const char *value = spec->from_environment ? getenv(option_variable(spec, name)) : NULL;
        if (!value || !*value || options_given(options, spec->name))
            continue;
        if (spec->yields_to && options_declared(options, spec->yields_to) &&
            options_typed(options, spec->yields_to))
            continue;
        if (spec->type == OPTION_FLAG && text_is_choice(value, "0|false|no|off"))
            continue;
        if (spec->type == OPTION_FLAG && !text_is_choice(value, "1|true|yes|on"))
            return error_set(error, ERROR_INPUT, "%s must be 1 or 0, not \"%s\"", name, value);
        if (!add(options, spec, spec->type == OPTION_FLAG ? "1" : value, name, error))
            return false;
    }
    return true;
}

static bool check_arguments(const struct options *options, struct error *error) {
    const struct command *command = options->command;
    size_t count = options_count(options, NULL);
    if (count < command->min_arguments)
        return error_set(error, ERROR_INPUT, "usage: tunefleet %s %s", command->name,
                         command->arguments);
    if (count > command->max_arguments)
        return error_set(error, ERROR_INPUT,
                         "unexpected argument \"%s\"; for example: tunefleet %s",
                         options_at(options, NULL, command->max_arguments),
                         command->example ? command->example : command->name);
    return true;
}

struct options *options_parse(const struct command *command, int argc, char **argv,
                              struct error *error) {
    struct options *options = xcalloc(1, sizeof *options);
    options->command = command;
    options->passed_on = xcalloc((size_t)argc + 1, sizeof *options->passed_on);
    bool ok = true, flags_ended = false;
    size_t passed = 0;
    for (int at = 0; ok && at < argc; at++) {
        if (flags_ended && command->passes_on)
            options->passed_on[passed++] = argv[at];
        else if (flags_ended || argv[at][0] != '-' || !argv[at][1])
            *ARRAY_APPEND(options->given, options->count) =
                (struct given){NULL, xstrdup(argv[at]), true};
        else if (text_equal(argv[at], "--"))
            flags_ended = true;
        else
            ok = parse_flag(options, argc, argv, &at, error);
    }
    if (ok && (options_given(options, "help") ||
               (read_environment(options, error) && check_arguments(options, error))))
        return options;
    options_free(options);
    return NULL;
}

void options_free(struct options *options) {
    if (!options)
        return;
    for (size_t i = 0; i < options->count; i++)
        free(options->given[i].value);
    free(options->given);
    free(options->passed_on);
    free(options);
}

bool options_declared(const struct options *options, const char *name) {
    return find(options->command, name, strlen(name));
}

size_t options_count(const struct options *options, const char *name) {
    const struct option_spec *spec = declared(options, name);
    size_t count = 0;
    for (size_t i = 0; i < options->count; i++)
        count += options->given[i].spec == spec;
    return count;
}

const char *options_at(const struct options *options, const char *name, size_t index) {
    const struct option_spec *spec = declared(options, name);
    for (size_t i = 0; i < options->count; i++) {
        if (options->given[i].spec == spec && index-- == 0)
            return options->given[i].value;
    }
    return NULL;
}

const char *const *options_passed_on(const struct options *options) {
    return options->passed_on;
}

bool options_given(const struct options *options, const char *name) {
    return options_count(options, name) > 0;
}

bool options_typed(const struct options *options, const char *name) {
    const struct option_spec *spec = declared(options, name);
    for (size_t i = 0; i < options->count; i++) {
        if (options->given[i].spec == spec && options->given[i].typed)
            return true;
    }
    return false;
}

const char *options_text(const struct options *options, const char *name) {
    size_t count = options_count(options, name);
    return count ? options_at(options, name, count - 1) : declared(options, name)->fallback;
}

int64_t options_int(const struct options *options, const char *name) {
    const char *text = options_text(options, name);
    int64_t value;
    return text && text_to_int(text, &value) ? value : 0;
}

double options_real(const struct options *options, const char *name) {
    const char *text = options_text(options, name);
    double value;
    return text && text_to_real(text, &value) ? value : 0;
}
