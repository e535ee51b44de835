/* Where exported files must go, and how to make vLLM use them. */
#pragma once

#include "cli/options.h"

#include <jansson.h>

/* `summary` is of `summary_new`, with its changes. */
void advice_print(const json_t *summary, const struct options *options);
/* A line on stdout. Names and notes come from workers and files, so control characters are
 * replaced. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);
