/* What an export tells the user. */
#pragma once

#include "cli/export/selection.h"

/* A new object (docs/database.md), whose "changes" and "held_back" the caller fills. `named` is of
 * `naming_apply`. */
json_t *summary_new(const struct selection *selection, const json_t *named,
                    const struct options *options);
/* The speed-ups, what happened to the files, and how to make vLLM use them, on stdout. */
void summary_print(const json_t *summary, const struct options *options);
/* The cells that are missing, stale or unmeasured, and the command that tunes them. */
void summary_print_gaps(const json_t *summary);
