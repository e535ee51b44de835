#include "cli/help.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/text.h"
#include "common/version.h"

#include <errno.h>
#include <signal.h>

static const struct command *find_command(const char *name) {
    const struct command *const *command = commands;
    while (*command && !text_equal((*command)->name, name))
        command++;
    return *command;
}

static void set_log_level(const char *name) {
    static const char *const names[] = {"debug", "info", "warning", "error"};
    for (size_t level = 0; level < ARRAY_LENGTH(names); level++) {
        if (text_equal(name, names[level]))
            log_set_level((enum log_level)level);
    }
}

static bool run(int argc, char **argv, struct error *error) {
    if (argc < 2) {
        help_overview(stderr);
        error->kind = ERROR_INPUT;
        return false;
    }
    if (text_equal(argv[1], "--version"))
        return puts("tunefleet " TUNEFLEET_VERSION) >= 0;
    bool wants_help = text_is_choice(argv[1], "help|--help|-h");
    if (wants_help && argc == 2) {
        help_overview(stdout);
        return true;
    }
    const char *name = argv[1 + wants_help];
    const struct command *command = find_command(name);
    if (!command)
        return error_set(error, ERROR_INPUT, "no command \"%s\"%s; see `tunefleet --help`", name,
                         name[0] == '-' ? " (flags go after the command)" : "");

    struct options *options = wants_help ? NULL : options_parse(command, argc - 2, argv + 2, error);
    bool ok = wants_help || options;
    if (wants_help || (options && options_given(options, "help"))) {
        help_command(command);
    } else if (options) {
        set_log_level(options_text(options, "log-level"));
        ok = command->run(options, error);
    }
    options_free(options);
    return ok;
}

int main(int argc, char **argv) {
    /* A closed pipe must not kill a command that still has processes to stop. */
    signal(SIGPIPE, SIG_IGN);
    struct error error = {0};
    bool ok = run(argc, argv, &error);
    /* A reader such as `head` has all that it wants. */
    if (fflush(stdout) != 0 && errno != EPIPE && ok)
        ok = error_errno(&error, ERROR_FAILED, "cannot write the result");
    if (ok)
        return 0;
    if (error.message[0])
        log_error("%s", error.message);
    return error.kind == ERROR_INPUT ? 2 : 1;
}
