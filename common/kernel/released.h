/* The built-in kernels of 0.1.0. A worker of that release has its own copy of each, and serves a
 * job only under that copy's hash. */
#pragma once

#include "common/kernel/kernel.h"

/* The hash, problem fields and rules that this built-in kernel had in 0.1.0, without sources. NULL
 * if it is newer. Does no I/O. */
struct kernel *kernel_released(const char *name);
/* A new object: one of today's problems without the fields that `released` lacks. Fails unless
 * those have their defaults. */
json_t *kernel_released_problem(const struct kernel *released, const struct kernel *today,
                                const json_t *problem, struct error *error);
/* Whether a config of the one names the same parameters as a config of the other. */
bool kernel_same_parameters(const struct kernel *left, const struct kernel *right,
                            const char *backend);
