/* Where exported files must go, and how to make vLLM use them. */
#pragma once

#include "cli/export/summary.h"

void advice_print(const struct summary *summary, const struct options *options);
/* A line on stdout. Names and notes come from workers and files, so control characters are
 * replaced. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);
/* On stdout: for each model, whether the files are worth serving. */
void advice_print_verdicts(const struct verdicts *verdicts);
