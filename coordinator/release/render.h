/* The bytes of a config file, as vLLM's own scripts write them. */
#pragma once

#include <jansson.h>

/* A new object with the keys in vLLM's order, then the rest by name. */
json_t *render_config(const json_t *config);
/* A new object for `render_file`: the notes of the entry that the file follows, or what an imported
 * file needs if that is NULL. */
json_t *render_notes(const json_t *problem, const json_t *leader);
/* `entries` is [{"batch", "config"}], in any order, each batch once. `notes` (may be NULL) is a
 * survey's: its `file_keys` come first, and each entry gains its `entry_keys`. The caller frees. */
char *render_file(const json_t *entries, const json_t *notes);
/* `own` is a parsed file of `render_file`. Gives it with those of `others` ([{"batch", "config"}])
 * whose batch it lacks, and appends these batches to `added`. The caller frees. */
char *render_merged(const json_t *own, const json_t *others, json_t *added);
