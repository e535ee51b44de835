/* Whether a server loaded the files that were exported for it. */
#pragma once

#include <jansson.h>

/* `reports` is [{"path", "findings", ...}] and `logged` comes from `vllm_log_read`. Gives each
 * report "loaded" and, if that is true, "loaded_from"; otherwise a finding that says why not. */
void vllm_confirm_loaded(json_t *reports, const json_t *logged);
