/* tunefleet-manifest.json: where each file of a folder came from (docs/database.md). */
#pragma once

#include "common/release/release.h"
#include "engine/config_file.h"

/* The folder's, or an empty one. It has the objects "files" and "environments". */
json_t *manifest_read(const char *folder, struct error *error);
/* A new record for "files": what the release says of a file that is written as `content`. */
json_t *manifest_record(const struct release *release, const struct release_file *file,
                        const char *content);
/* Whether the record is of these very bytes. */
bool manifest_describes(const json_t *record, const char *bytes, size_t length);
/* The same release and files always give the same bytes. Without files, the manifest is removed. */
MUST_CHECK bool manifest_write(const char *folder, json_t *manifest, const struct release *release,
                               struct error *error);
