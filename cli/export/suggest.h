/* Commands for the user to paste. */
#pragma once

#include "cli/options.h"
#include "common/base/text.h"

#include <jansson.h>

/* "tunefleet NAME" with the flags, as far as they were typed, that lead to the same database, and
 * with `targets` the target flags too. A password is left out. */
void suggest_command(struct text *command, const struct options *options, const char *name,
                     bool targets);
/* Prints the command that exports a release of `channel`, or with NULL of the command's own. */
void suggest_export(const struct options *options, int64_t release, const char *channel);
/* The same after a channel has moved, with the reason. */
void suggest_export_again(const struct options *options, int64_t release, const char *channel);
/* Adds `separator` and the words that were typed after "--", if any, without keys or addresses. */
void suggest_serve_flags(struct text *command, const struct options *options,
                         const char *separator);
/* Appends an array of strings as words for a shell. */
void suggest_words(struct text *command, const json_t *words);
/* The model as `vllm serve` takes it; MODEL where it was only a built-in name or a config file. */
void suggest_model(struct text *command, const json_t *model);
/* "vllm serve ..." for one of the targets' "models" and its adapters, with its "serve_flags" if
 * `tuned`. */
void suggest_serve(struct text *command, const json_t *model, bool tuned);
