/* Writing a release's files, for `export` and the end of `tune`. */
#pragma once

#include "cli/session.h"

/* --out --install --container --device-name --partial */
extern const struct option_spec export_options[];

/* Refuses (ERROR_INPUT) what would fail later: a folder that cannot be written, no vLLM to install
 * into, a bad device name. */
MUST_CHECK bool export_check(const struct options *options, struct error *error);

/* After a campaign: writes the files that `targets` need (see `targets_resolve`) from `release` or
 * its successor, and the manifest. Unless --json, prints each shape's speed-ups, where the files go
 * and how to make vLLM use them. With --json, `*summary` gets the same, also when false is returned
 * because cells are missing. */
MUST_CHECK bool export_release(struct session *session, const struct options *options,
                               const json_t *targets, int64_t release, json_t **summary,
                               struct error *error);
/* The same for the release and the targets that the flags name. Stale cells fail it too, and a file
 * that lacks batch sizes is written only under --partial. */
MUST_CHECK bool export_as_asked(struct session *session, const struct options *options,
                                json_t **summary, struct error *error);
