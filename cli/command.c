#include "cli/command.h"

#define COMMAND(name) extern const struct command command_##name;
#include "cli/commands.inc"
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
    {"channel", OPTION_TEXT, "NAME", "line of releases, such as one for each vLLM version", "main",
     .from_environment = true},
    {"json", OPTION_FLAG, NULL, "print the result as JSON", .from_environment = true,
     .yields_to = "csv"},
    {"log-level", OPTION_TEXT, "LEVEL", "least important messages to show", "info",
     "debug|info|warning|error", .from_environment = true},
    {"help", OPTION_FLAG, NULL, "show this help"},
    {0},
};
