/* What a vLLM server's log says about config files. */
#pragma once

#include "common/error.h"

#include <jansson.h>

/* Reads a log of any size ("-" is standard input; gzip, UTF-16 and JSON lines are recognised) and
 * adds to `files`, in the order of first mention:
 *   {file name: {"missed": whether vLLM ever failed to find it,
 *                "loaded": whether the last mention says that it was loaded,
 *                "path": the last one named}}
 * Every name is one that `vllm_name_parse` takes. */
MUST_CHECK bool vllm_log_read(const char *path, json_t *files, struct error *error);
/* The same for one line of UTF-8. */
void vllm_log_scan_line(const char *line, size_t length, json_t *files);
