/* The worker daemon (docs/worker.md). */
#pragma once

#include "worker/child/settings.h"

/* Serves the coordinator until drained, or stopped by SIGINT or a second SIGTERM. False if it
 * could not start, or was turned away. No child process is left either way. */
MUST_CHECK bool worker_run(const struct worker_settings *settings, struct error *error);
