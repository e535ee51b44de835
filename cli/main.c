#include "cli/help.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/base/version.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct command *find_command(const char *name, struct error *error) {
    const char *closest = NULL;
    size_t longest = 2;
    for (const struct command *const *command = commands; *command; command++) {
        if (text_equal((*command)->name, name))
            return *command;
        size_t shared = text_shared_prefix((*command)->name, name);
        if (shared > longest)
            longest = shared, closest = (*command)->name;
    }
    if (closest)
        error_set(error, ERROR_INPUT, "no command \"%s\"; did you mean %s?", name, closest);
    else
        error_set(error, ERROR_INPUT, "no command \"%s\"%s; see `tunefleet --help`", name,
                  name[0] == '-' ? " (a command's own flags go after it)" : "");
    return NULL;
}

/* How many words a flag of every command takes up; 0 if `word` is none. */
static int common_flag_words(const char *word) {
    if (!text_starts_with(word, "--"))
        return 0;
    size_t length = strcspn(word + 2, "=");
    for (const struct option_spec *spec = common_options; spec->name; spec++) {
        if (strlen(spec->name) == length && strncmp(spec->name, word + 2, length) == 0)
            return spec->type == OPTION_FLAG || word[2 + length] ? 1 : 2;
    }
    return 0;
}

/* Moves the command's name in front of any flags that came before it. False if there is none. */
static bool bring_command_forward(int argc, char **argv) {
    int at = 1;
    while (at < argc && common_flag_words(argv[at]))
        at += common_flag_words(argv[at]);
    if (at >= argc)
        return false;
    char *name = argv[at];
    memmove(argv + 2, argv + 1, (size_t)(at - 1) * sizeof *argv);
    argv[1] = name;
    return true;
}

static void set_log_level(const char *name) {
    static const char *const names[] = {"debug", "info", "warning", "error"};
    for (size_t level = 0; level < ARRAY_LENGTH(names); level++) {
        if (text_equal(name, names[level]))
            log_set_level((enum log_level)level);
    }
}

static bool run(int argc, char **argv, struct error *error) {
    static char help_flag[] = "--help";
    if (argc > 1 && text_is_choice(argv[1], "--version|version"))
        return puts("tunefleet " TUNEFLEET_VERSION) >= 0;
    bool wants_help = argc > 1 && text_is_choice(argv[1], "help|--help|-h");
    if (wants_help)
        argv[1] = help_flag;
    if (!bring_command_forward(argc, argv)) {
        help_overview(wants_help ? stdout : stderr);
        error->kind = ERROR_INPUT;
        return wants_help;
    }
    const struct command *command = find_command(argv[1], error);
    struct options *options = command ? options_parse(command, argc - 2, argv + 2, error) : NULL;
    bool ok = options;
    if (ok && options_given(options, "help")) {
        help_command(command);
    } else if (ok) {
        set_log_level(options_text(options, "log-level"));
        ok = command_check_flags(command, options, error) && command->run(options, error);
    }
    options_free(options);
    return ok;
}

static bool finish_output(struct error *error) {
    bool flushed = fflush(stdout) == 0;
    struct stat output;
    /* A pipe fails only when a reader such as `head` has all that it wants. */
    if (!ferror(stdout) || (fstat(STDOUT_FILENO, &output) == 0 &&
                            (S_ISFIFO(output.st_mode) || S_ISSOCK(output.st_mode))))
        return true;
    return flushed ? error_set(error, ERROR_FAILED, "cannot write the result; is the disk full?")
                   : error_errno(error, ERROR_FAILED, "cannot write the result");
}

int main(int argc, char **argv) {
    /* A closed pipe must not kill a command that still has processes to stop. */
    signal(SIGPIPE, SIG_IGN);
    struct error error = {0};
    if (run(argc, argv, &error) && finish_output(&error))
        return 0;
    fflush(stdout);
    if (error.message[0])
        log_error("%s", error.message);
    return error.kind == ERROR_INPUT ? 2 : 1;
}
