/* What can be said of a kernel without a device. */
#pragma once

#include "common/error.h"

/* Evaluates the manifest for the default config on `cell`, which is the text of
 * {"problem", "batch"}, or NULL for a sample. */
MUST_CHECK bool inspect_check(const char *kernel, const char *cell, struct error *error);
/* Writes ENTRY.cl for each entry of the default config: a file that any OpenCL C compiler takes. */
MUST_CHECK bool inspect_write_sources(const char *kernel, const char *backend, const char *folder,
                                      struct error *error);
