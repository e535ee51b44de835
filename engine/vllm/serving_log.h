/* What a vLLM server's log says about config files. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

/* Reads a log of any size ("-" is standard input; gzip, UTF-16 and JSON lines are recognised) and
 * adds to `files`, in the order of first mention:
 *   {file name: {"missed": whether vLLM ever failed to find it,
 *                "loaded": whether the last mention says that it was loaded,
 *                "path": the last one named}}
 * Every name is one that `vllm_name_parse` takes. Warns of names that it had to leave out. */
MUST_CHECK bool vllm_log_read(const char *path, json_t *files, struct error *error);
