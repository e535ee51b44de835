/* Each file cli/commands/NAME.c defines `const struct command command_NAME`; the build lists them.
 */
#pragma once

#include "cli/options.h"

enum command_section {
    SECTION_TUNING,
    SECTION_DATABASE,
    SECTION_CLUSTER,
    SECTION_DAEMONS,
};

enum {
    COMMAND_MAX_TABLES = 4
};

struct command {
    const char *name;
    enum command_section section;
    const char *summary;
    const char *arguments; /* for help: "FILE..." */
    size_t min_arguments, max_arguments;
    bool passes_on;      /* the words after "--" are another program's flags */
    const char *example; /* the words after "tunefleet" */
    const struct option_spec *tables[COMMAND_MAX_TABLES];
    /* On failure the message, unless empty, is printed, and the kind gives the exit status. */
    bool (*run)(const struct options *options, struct error *error);
};

/* What every command takes: --state --db --coordinator --key --device --channel --json --log-level
 * --help. */
extern const struct option_spec common_options[];
/* The command's flags in turn, the common ones (always included) last; NULL past the end. */
const struct option_spec *command_option(const struct command *command, size_t index);
/* Ends with NULL. */
extern const struct command *const commands[];
