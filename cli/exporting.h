/* Writing a release's files, for `export` and the end of `tune`. */
#pragma once

#include "cli/session.h"

/* --out --install --device-name --partial */
extern const struct option_spec export_options[];

/* Writes the files that `targets` need (see `targets_resolve`; NULL: all) from `release` (0: the
 * current one of `device_model`, or of the flags' if that is NULL), and the manifest. Unless
 * --json, prints each shape's speed-ups, where the files go and how to make vLLM use them.
 * `*summary` gets the same as JSON, also when false is returned because cells are missing. */
MUST_CHECK bool export_release(struct session *session, const struct options *options,
                               const json_t *targets, const char *device_model, int64_t release,
                               json_t **summary, struct error *error);
