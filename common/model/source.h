/* The config.json that a --model argument means. */
#pragma once

#include "common/base/error.h"

/* From a file, a folder, a built-in name or a Hugging Face id in the local cache. The caller frees.
 */
char *model_find_config(const char *argument, struct error *error);
