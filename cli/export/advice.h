/* What the user should do with exported files. All of it goes to stdout. */
#pragma once

#include "cli/export/summary.h"

/* Where vLLM reads the files, or why it does not. */
void advice_print_places(const struct summary *summary, const struct options *options);
/* For each model, whether the files are worth serving. */
void advice_print_verdicts(const struct verdicts *verdicts);
/* The commands that follow from the verdicts. */
void advice_print_next(const struct summary *summary, const struct options *options);
