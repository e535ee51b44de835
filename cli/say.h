/* Lines on stdout. Names and notes come from workers and files, so control characters are
 * replaced. */
#pragma once

#include "common/base/text.h"

/* The result may have several lines. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);
/* Keeps it on one line, and empties it. */
void say_line(struct text *line);
/* Indents a command for the user to paste, and empties it. */
void say_command(struct text *command);
