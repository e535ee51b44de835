/* --space: the user's own value lists for a kernel's parameters. */
#pragma once

#include "cli/options.h"
#include "common/kernel/kernel.h"

/* A new {"NAME": [values]} from every --space NAME=VALUE,... and --space FILE. */
json_t *space_flag_read(const struct options *options, struct error *error);
/* A new object with the lists that this kernel has parameters for, checked against it. `backend`
 * may be NULL. Their names are removed from `unused`. */
json_t *space_flag_select(const json_t *lists, const struct kernel *kernel, const char *backend,
                          json_t *unused, struct error *error);
/* Fails if the kernel's rules forbid every config of the `selected` lists on all of a job's
 * `problems`. */
MUST_CHECK bool space_flag_check(const json_t *selected, const struct kernel *kernel,
                                 const char *backend, const json_t *problems, struct error *error);
