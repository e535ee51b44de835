/* The coordinator and worker that a command runs as its children when there is no --coordinator.
 * Commands on one database share an endpoint: a second coordinator waits for the first to end, and
 * a second worker for the card. */
#pragma once

#include "cli/options.h"

#include <jansson.h>

struct local_fleet;

/* Starts the worker, so that its runners load `kernels` (an array of built-in names) while the
 * database starts. */
struct local_fleet *local_fleet_start(const struct options *options, const json_t *kernels,
                                      bool allow_kernel_code, struct error *error);
MUST_CHECK bool local_fleet_add_coordinator(struct local_fleet *fleet, const char *database,
                                            struct error *error);
/* Names the workers that run the same vLLM on the same cards as this one. */
const char *local_fleet_pool(const struct local_fleet *fleet);
/* Starts a child that died again, a few times. */
MUST_CHECK bool local_fleet_supervise(struct local_fleet *fleet, struct error *error);
void local_fleet_stop(struct local_fleet *fleet);
