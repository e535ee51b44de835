/* A release's files as one download. */
#pragma once

#include "common/base/text.h"

#include <jansson.h>

/* Appends a ZIP archive of `files`, which is [{"shape", "name", "content", "contested"}]. Files
 * that contest a name each get a folder, "shape-ID". */
MUST_CHECK bool archive_add_files(struct text *bytes, const json_t *files, struct error *error);
