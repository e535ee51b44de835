/* Writes the man page, bash completion and docs/reference.md from the tables of commands. */
#include "cli/help.h"
#include "common/base/text.h"
#include "common/base/version.h"

#include <stdlib.h>
#include <string.h>

struct format {
    const char *name;
    const char *opening;
    const char *escaped; /* characters that take a backslash */
    /* What goes before, between and after the two parts of each. */
    const char *command[3], *option[3];
    const char *before_options;
};

static const struct format formats[] = {
    {"man",
     ".TH TUNEFLEET 1 \"\" \"tunefleet " TUNEFLEET_VERSION "\"\n"
     ".SH NAME\ntunefleet \\- tune GPU kernels and write the config files that vLLM loads\n"
     ".SH SYNOPSIS\n.B tunefleet\nCOMMAND [FLAGS]\n"
     ".SH EXIT STATUS\n0: done. 1: the job failed or is incomplete. 2: bad usage or bad input.\n"
     ".SH COMMANDS\nA name in brackets is a variable that also sets the flag.\n",
     "-\\",
     {".SS ", "\n\\&", "\n"},
     {".TP\n.B ", "\n\\&", "\n"},
     ""},
    {"markdown",
     "# Command reference\n\n"
     "`make reference` writes this page from the tables that also give `--help`.\n\n"
     "- Results go to stdout; progress, warnings and errors to stderr. With `--json`, stdout holds "
     "one\n"
     "  JSON value, or nothing if the command failed before it had a result.\n"
     "- Exit status 0 means done; 1 that the job failed or is incomplete; 2 bad usage or bad "
     "input.\n"
     "- A name in brackets is a variable that also sets the flag. A typed flag comes first, and a "
     "typed\n"
     "  `--db` also sets `TUNEFLEET_COORDINATOR` aside.\n"
     "- The flags of every command may also stand before its name.\n",
     "|*<",
     {"\n## ", "\n\n", "\n"},
     {"| `", "` | ", " |\n"},
     "\n| flag | meaning |\n|---|---|\n"},
};

static void print_pair(const struct format *format, const char *const frame[3], const char *first,
                       const char *second) {
    const char *const parts[] = {first, second};
    for (size_t i = 0; i < 2; i++) {
        fputs(frame[i], stdout);
        bool in_code = strchr(frame[i], '`') && i == 0;
        for (const char *at = parts[i]; *at; at++)
            printf("%s%c", strchr(in_code ? "|" : format->escaped, *at) ? "\\" : "", *at);
    }
    fputs(frame[2], stdout);
}

/* Up to the common flags, or only those. */
static void print_options(const struct format *format, const struct command *command, bool common) {
    const struct option_spec *spec;
    for (size_t i = 0; (spec = command_option(command, i)) && (common || spec != common_options);
         i++) {
        char flag[128], *description = help_describe_option(spec);
        snprintf(flag, sizeof flag, "--%s%s%s", spec->name, spec->value_name ? " " : "",
                 spec->value_name ? spec->value_name : "");
        fputs(i == 0 ? format->before_options : "", stdout);
        print_pair(format, format->option, flag, description);
        free(description);
    }
}

static void print_manual(const struct format *format) {
    fputs(format->opening, stdout);
    print_pair(format, format->command, "Every command",
               "A command obeys each of these flags that could change its result, or refuses it "
               "with the reason. Its --help says which.");
    print_options(format, &(struct command){0}, true);
    g_autoptr(GPtrArray) ordered = help_commands_in_order();
    for (guint i = 0; i < ordered->len; i++) {
        const struct command *command = ordered->pdata[i];
        char title[128], about[512];
        snprintf(title, sizeof title, "%s%s%s", command->name, command->arguments ? " " : "",
                 command->arguments ? command->arguments : "");
        snprintf(about, sizeof about, command->example ? "%s. Example: `tunefleet %s`" : "%s.",
                 command->summary, command->example);
        print_pair(format, format->command, title, about);
        print_options(format, command, false);
    }
}

static void print_completion(void) {
    printf("_tunefleet() {\n    local word=${COMP_WORDS[COMP_CWORD]} words\n"
           "    case $((COMP_CWORD > 1)):${COMP_WORDS[1]}:${COMP_WORDS[COMP_CWORD - 1]}:$word in\n"
           "    0:*) words='--help --version");
    for (const struct command *const *command = commands; *command; command++)
        printf(" %s", (*command)->name);
    puts("' ;;");
    for (const struct command *const *command = commands; *command; command++) {
        struct text flags = {0};
        const struct option_spec *spec;
        for (size_t i = 0; (spec = command_option(*command, i)); i++) {
            text_printf(&flags, " --%s", spec->name);
            if (spec->choices)
                printf("    1:%s:--%s:*) words='%s' ;;\n", (*command)->name, spec->name,
                       spec->choices);
        }
        printf("    1:%s:*:-*) words='%s' ;;\n", (*command)->name, flags.data);
        text_free(&flags);
    }
    puts("    esac\n    mapfile -t COMPREPLY < <(compgen -W \"${words//|/ }\" -- \"$word\")\n}\n"
         "complete -o default -F _tunefleet tunefleet");
}

int main(int argc, char **argv) {
    if (argc < 2 || !text_is_choice(argv[1], "man|markdown|bash")) {
        fputs("usage: tunefleet-manual man|markdown|bash\n", stderr);
        return 2;
    }
    if (text_equal(argv[1], "bash"))
        print_completion();
    else
        print_manual(&formats[text_equal(argv[1], formats[0].name) ? 0 : 1]);
    return fflush(stdout) != 0;
}
