/* Carries a release's entries into another channel. */
#pragma once

#include "common/release/release.h"
#include "db/db.h"

#include <jansson.h>

/* Makes a release of `channel` in which the entries of `source` replace the channel's own. Gives a
 * new {"release", "previous", "promoted_from", "device_model", "channel", "entries"}, where
 * "entries" counts those that changed. With none, there is no new release. */
json_t *release_promote(struct db *db, const struct release_heading *source, const char *channel,
                        const char *actor, struct error *error);
