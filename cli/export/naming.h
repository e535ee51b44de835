/* The device names under which files are written. */
#pragma once

#include "cli/export/selection.h"

MUST_CHECK bool naming_check(const struct options *options, struct error *error);
/* A new array: each selected file once for each of its names, which come from --device-name, else
 * from a log, else from the release. A simulated file keeps its "kernel=" name under any device. */
json_t *naming_apply(const struct selection *selection, const struct options *options,
                     struct error *error);
/* Whether vLLM looks for a file of this name. */
bool naming_is_for_vllm(const char *name);
bool naming_is_dense(const char *name);
