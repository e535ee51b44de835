/* Checks this host and its cards. The parts of the report are new references. */
#pragma once

#include "worker/child/runner.h"

/* The system, and the variables that steer drivers and compilers. It names no host or user. */
json_t *doctor_describe_host(void);
/* Appends the host's findings (finding.h), and gives the cards, each with its own "checks".
 * Of `settings`, the cache is ignored: everything is built afresh in a temporary folder. */
json_t *doctor_examine(const struct runner_settings *settings, const struct device *devices,
                       size_t count, json_t *findings, struct error *error);
