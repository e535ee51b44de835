#include "cli/command.h"

#include "common/base/text.h"

#include <assert.h>

#define COMMAND(name) extern const struct command command_##name;
#include "cli/commands.inc"
#include "common/release/release.h"
#undef COMMAND

#define COMMAND(name) &command_##name,
const struct command *const commands[] = {
#include "cli/commands.inc" // NOLINT(readability-duplicate-include)
    NULL,
};

const struct option_spec common_options[] = {
    {"state", OPTION_TEXT, "DIR",
     "folder of the embedded database and the caches (default: $XDG_STATE_HOME/tunefleet; for "
     "root, /var/lib/tunefleet)",
     .from_environment = true},
    {"db", OPTION_TEXT, "URI", "use this PostgreSQL instead of the embedded one",
     .from_environment = true},
    {"coordinator", OPTION_TEXT, "ENDPOINT", "a cluster's coordinator, such as tcp://HOST:7070",
     .from_environment = true, .yields_to = "db"},
    {"key", OPTION_TEXT, "FILE", "key file for the coordinator, from `keygen`",
     .from_environment = true},
    {"device", OPTION_TEXT, "MODEL", "device model, where there are several",
     .from_environment = true},
    {"channel", OPTION_TEXT, "NAME", "line of releases, such as one for each vLLM version",
     DEFAULT_CHANNEL, .from_environment = true},
    {"json", OPTION_FLAG, NULL, "print the result as JSON", .from_environment = true,
     .yields_to = "csv"},
    {"log-level", OPTION_TEXT, "LEVEL", "least important messages to show", "info",
     "debug|info|warning|error", .from_environment = true},
    {"help", OPTION_FLAG, NULL, "show this help"},
    {0},
};

static bool lists(const char *flags, const char *name) {
    return flags && text_is_choice(name, flags);
}

enum flag_use command_flag_use(const struct command *command, const struct option_spec *spec) {
    if (!lists(EVERY_COMMON_FLAG, spec->name))
        return FLAG_OBEYED;
    const struct common_flags *common = &command->common;
    bool obeyed = lists(common->obeyed, spec->name), refused = lists(common->refused, spec->name);
    assert(obeyed + refused + lists(common->without_effect, spec->name) == 1 &&
           "a command's `common` must list each common flag once");
    assert(!refused || common->reason);
    return obeyed ? FLAG_OBEYED : refused ? FLAG_REFUSED : FLAG_WITHOUT_EFFECT;
}

/* A shell may export the variables of a cluster for other commands. They do not count where the
 * user has named the database in a way that this command obeys. */
static bool is_overruled(const struct command *command, const struct options *options,
                         const char *name) {
    if (!lists(SESSION_FLAGS, name))
        return false;
    bool obeys_db = lists(command->common.obeyed, "db");
    if (options_typed(options, name))
        return obeys_db && options_typed(options, "db");
    return options_typed(options, "state") || (obeys_db && options_given(options, "db"));
}

bool command_check_flags(const struct command *command, const struct options *options,
                         struct error *error) {
    for (const struct option_spec *spec = common_options; spec->name; spec++) {
        if (command_flag_use(command, spec) != FLAG_REFUSED ||
            !options_given(options, spec->name) || is_overruled(command, options, spec->name))
            continue;
        char variable[64];
        bool typed = options_typed(options, spec->name);
        return error_set(error, ERROR_INPUT, "%s cannot obey %s%s: %s", command->name,
                         typed ? "--" : "", typed ? spec->name : option_variable(spec, variable),
                         command->common.reason);
    }
    return true;
}

bool command_release_argument(const struct options *options, size_t index, int64_t *release,
                              struct error *error) {
    const char *word = options_at(options, NULL, index);
    return (text_to_int(word, release) && *release > 0 && *release <= INT32_MAX) ||
           error_set(error, ERROR_INPUT,
                     "\"%s\" is no release's number; `tunefleet releases` lists them", word);
}
