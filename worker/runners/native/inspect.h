/* What can be said of a kernel without a device. */
#pragma once

#include "common/error.h"

/* Evaluates the manifest for each backend's default config on a sample problem. */
MUST_CHECK bool inspect_check(const char *kernel, struct error *error);
/* Writes ENTRY.cl for each entry of the default config: a file that any OpenCL C compiler takes. */
MUST_CHECK bool inspect_write_sources(const char *kernel, const char *backend, const char *folder,
                                      struct error *error);
