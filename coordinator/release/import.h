/* Taking existing vLLM files as entries that were never measured. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* `files` is [{"name", "content", "times"?}], where "times" is from the file's export:
 * [{"problem"?, "batch", "time_us", "default_us"?, "source"}]. Each file goes to the device model
 * in its name, or to `as_device` if that is not NULL. A measured entry is never replaced. All or
 * nothing; gives
 * [{"device_model", "release", "changed", "files", "imported", "unchanged", "measured"}], where the
 * last three count entries. */
json_t *release_import(struct db *db, const json_t *files, const char *channel,
                       const char *as_device, const char *actor, struct error *error);
