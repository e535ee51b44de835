#include "cli/say.h"

#include <glib.h>
#include <stdarg.h>
#include <stdio.h>

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *lines = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    text_scrub(lines, true);
    puts(lines);
}

void say_line(struct text *line) {
    text_scrub(line->data, false);
    puts(line->data);
    text_free(line);
}

void say_command(struct text *command) {
    say("    %s", command->data);
    text_free(command);
}
