/* Whether a server loaded the files that were exported for it. */
#pragma once

#include "engine/config_file.h"
#include "engine/vllm/serving_log.h"

struct checked_file {
    char *path;
    struct config_file file;
    char *loaded_from; /* the server's path for it, or NULL */
};

/* Gives each file its `loaded_from`, or else a finding that
 * says why it has none. */
void vllm_confirm_loaded(struct checked_file *files, size_t count, const struct serving_log *log);
