/* Help, from the tables of commands and flags. */
#pragma once

#include "cli/command.h"

#include <glib.h>
#include <stdio.h>

/* A new array of the commands, by section. */
GPtrArray *help_commands_in_order(void);
void help_overview(FILE *stream);
void help_command(const struct command *command);
/* What a flag does, with its choices, default and variable. The caller frees. */
char *help_describe_option(const struct option_spec *spec);
