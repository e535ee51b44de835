/* What can be said of a kernel without a device. */
#pragma once

#include "worker/runners/native/manifest.h"

/* A new scope for `cell`, which is the text of {"problem", "batch"}, or NULL for a sample. */
json_t *inspect_scope(const struct manifest *manifest, const char *cell, struct error *error);
/* Evaluates the manifest for the default config on such a cell. */
MUST_CHECK bool inspect_check(const char *kernel, const char *cell, struct error *error);
/* Writes ENTRY.cl for each entry of the default config: a file that any OpenCL C compiler takes. */
MUST_CHECK bool inspect_write_sources(const char *kernel, const char *backend, const char *folder,
                                      struct error *error);
