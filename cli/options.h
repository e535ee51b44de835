/* Flags are declared in tables, which also give --help, the reference and shell completion. */
#pragma once

#include "common/base/error.h"

#include <stddef.h>
#include <stdint.h>

enum option_type {
    OPTION_FLAG,
    OPTION_TEXT,
    OPTION_INT,
    OPTION_REAL,
};

/* A table ends with a NULL name. Values are checked against it before a command runs. */
struct option_spec {
    const char *name; /* without the dashes */
    enum option_type type;
    const char *value_name; /* for help: "DIR" */
    const char *help;
    const char *fallback; /* the default, as it would be typed */
    const char *choices;  /* "a|b|c" */
    double min, max;      /* of a number; both 0: any that is not negative */
    bool repeats;
    bool from_environment; /* also read from TUNEFLEET_NAME */
    const char *yields_to; /* if this other flag is typed, the variable is not read */
    const char *known_as;  /* "a|b": what other tools call it, for the message that says so */
};

/* The name of the flag's variable. Returns `name`. */
const char *option_variable(const struct option_spec *spec, char name[64]);

struct options;

/* Whether the command has such a flag. */
bool options_declared(const struct options *options, const char *name);
/* Whether the user gave it, as a flag or a variable. Asking for an undeclared name is a bug. */
bool options_given(const struct options *options, const char *name);
/* Whether it is on the command line. A variable may be meant for other commands. */
bool options_typed(const struct options *options, const char *name);
/* The last value, else the fallback, else NULL or 0. */
const char *options_text(const struct options *options, const char *name);
int64_t options_int(const struct options *options, const char *name);
double options_real(const struct options *options, const char *name);
/* The given values of a repeated flag; with a NULL name, the arguments that are no flags. */
size_t options_count(const struct options *options, const char *name);
const char *options_at(const struct options *options, const char *name, size_t index);
/* The words after "--" of a command that `passes_on`, ending with NULL. Empty for any other. */
const char *const *options_passed_on(const struct options *options);

struct command;

/* `argv` holds the words after the command's name, and must outlive the result. */
struct options *options_parse(const struct command *command, int argc, char **argv,
                              struct error *error);
void options_free(struct options *options);
