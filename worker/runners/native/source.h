/* Kernel sources as the compilers get them: one text, with no includes left. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

/* A new string: the prelude, then the file `name` of `files` ({name: text}). A line
 * `#include "file"` is replaced by that file, or by one of the runner's own. */
json_t *source_expand(const json_t *files, const char *name, struct error *error);
/* A file of include/ or operations/, or NULL. */
const char *source_built_in(const char *name);
/* A new string that changes whenever one of those files does. */
json_t *source_built_in_hash(void);
