#include "cli/help.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    FLAG_COLUMNS = 30,
    LINE_COLUMNS = 100
};

static int by_section_and_place(const void *left, const void *right) {
    const struct command *const *a = left, *const *b = right;
    int apart = (int)(*a)->section - (int)(*b)->section;
    return apart ? apart : (*a)->place - (*b)->place;
}

GPtrArray *help_commands_in_order(void) {
    GPtrArray *ordered = g_ptr_array_new();
    for (const struct command *const *command = commands; *command; command++)
        g_ptr_array_add(ordered, (void *)*command);
    g_ptr_array_sort(ordered, by_section_and_place);
    return ordered;
}

void help_overview(FILE *stream) {
    static const char *const titles[] = {
        [SECTION_START] = "Make a server faster",
        [SECTION_BRING_UP] = "Bring up a host or a model",
        [SECTION_UPGRADES] = "Gate an upgrade, and undo one",
        [SECTION_RESULTS] = "Look at the results",
        [SECTION_CLUSTER] = "Run a cluster",
        [SECTION_UPKEEP] = "Look after the database and the search",
    };
    fputs(
        "tunefleet tunes the GPU kernels of a vLLM server, and measures whether it got faster.\n\n"
        "Usage: tunefleet COMMAND [FLAGS]\n",
        stream);
    g_autoptr(GPtrArray) ordered = help_commands_in_order();
    const char *title = NULL;
    for (guint i = 0; i < ordered->len; i++) {
        const struct command *command = ordered->pdata[i];
        if (title != titles[command->section])
            fprintf(stream, "\n%s:\n", title = titles[command->section]);
        fprintf(stream, "  %-12s %s\n", command->name, command->summary);
    }
    fputs("\nStart with: tunefleet tune --model qwen3-8b-fp8 --plugin --out configs\n"
          "`tunefleet COMMAND --help` lists a command's flags; `--version` shows the version.\n",
          stream);
}

char *help_describe_option(const struct option_spec *spec) {
    struct text text = {0};
    char variable[64];
    text_printf(&text, "%s", spec->help);
    if (spec->choices)
        text_printf(&text, " (%s)", spec->choices);
    if (spec->fallback)
        text_printf(&text, " (default: %s)", spec->fallback);
    if (spec->repeats)
        text_printf(&text, " (repeatable)");
    if (spec->from_environment)
        text_printf(&text, " [%s]", option_variable(spec, variable));
    return text_take(&text);
}

static void print_option(const struct option_spec *spec, char *description) {
    int column = printf("  --%s %s", spec->name, spec->value_name ? spec->value_name : "");
    char *rest = NULL;
    for (char *word = strtok_r(description, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (column + (int)strlen(word) >= LINE_COLUMNS) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%s", column < FLAG_COLUMNS ? FLAG_COLUMNS - column : 1, "", word);
    }
    putchar('\n');
}

static char *describe_for(const struct command *command, const struct option_spec *spec) {
    enum flag_use use = command_flag_use(command, spec);
    if (use == FLAG_OBEYED)
        return help_describe_option(spec);
    return use == FLAG_REFUSED ? xasprintf("refused: %s", command->common.reason)
                               : xstrdup("has no effect on this command");
}

void help_command(const struct command *command) {
    printf("Usage: tunefleet %s [FLAGS]%s%s\n\n%s\n", command->name, command->arguments ? " " : "",
           command->arguments ? command->arguments : "", command->summary);
    if (command->example)
        printf("\nExample: tunefleet %s\n", command->example);
    const struct option_spec *spec;
    for (size_t i = 0; (spec = command_option(command, i)); i++) {
        if (i == 0 || spec == common_options)
            puts(spec == common_options ? "\nFlags of every command:" : "\nFlags:");
        char *description = describe_for(command, spec);
        print_option(spec, description);
        free(description);
    }
}
