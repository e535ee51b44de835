/* The bytes of a config file, as vLLM's own scripts write them. */
#pragma once

#include <jansson.h>

/* A new object with the keys in vLLM's order, then the rest by name. */
json_t *render_config(const json_t *config);
/* `entries` is [{"batch", "config"}], in any order, each batch once. `notes` (may be NULL) is a
 * survey's: its `file_keys` come first, and each entry gains its `entry_keys`. The caller frees. */
char *render_file(const json_t *entries, const json_t *notes);
