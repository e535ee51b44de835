/* Each file cli/commands/NAME.c defines `const struct command command_NAME`; the build lists them.
 */
#pragma once

#include "cli/options.h"

/* In the order of `--help`. */
enum command_section {
    SECTION_START,
    SECTION_BRING_UP,
    SECTION_UPGRADES,
    SECTION_RESULTS,
    SECTION_CLUSTER,
    SECTION_UPKEEP,
};

enum {
    COMMAND_MAX_TABLES = 6
};

/* The common flags that say where the database is. */
#define SESSION_FLAGS "state|db|coordinator|key"
/* All that a command must decide on. Every command obeys --log-level and --help. */
#define EVERY_COMMON_FLAG SESSION_FLAGS "|device|channel|json"

/* What a command does with the common flags and their variables. Each of EVERY_COMMON_FLAG is in
 * exactly one list ("a|b"). A flag that could change the result is obeyed or refused. */
struct common_flags {
    const char *obeyed;
    const char *without_effect;
    const char *refused;
    const char *reason; /* for the refusal, with what to do instead */
};

enum flag_use {
    FLAG_OBEYED,
    FLAG_WITHOUT_EFFECT,
    FLAG_REFUSED,
};

struct command {
    const char *name;
    enum command_section section;
    int place; /* in its section */
    struct common_flags common;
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
/* A command obeys its own flags. A common flag that it has not decided on is a bug. */
enum flag_use command_flag_use(const struct command *command, const struct option_spec *spec);
/* Fails if the user gave a flag or a variable that the command refuses. */
MUST_CHECK bool command_check_flags(const struct command *command, const struct options *options,
                                    struct error *error);
/* The command's `index`th argument, as a release's number. */
MUST_CHECK bool command_release_argument(const struct options *options, size_t index,
                                         int64_t *release, struct error *error);

/* Ends with NULL. */
extern const struct command *const commands[];
