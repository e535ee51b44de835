/* Which device model a user or a file name means. */
#pragma once

#include "db/releases.h"
#include "engine/layout.h"

/* The model that has this name, else the first that the layout's files (NULL: any layout's) spell
 * the same way, else NULL. */
const struct known_device *devices_spelt(const struct known_devices *devices, const char *name,
                                         const struct layout *layout);
/* The one model that `wanted` names or matches; with NULL, the only one. Else ERROR_INPUT. */
const struct known_device *devices_choose(const struct known_devices *devices, const char *wanted,
                                          struct error *error);
/* The current release of a channel, or 0. `wanted` may be NULL where the channel has one device
 * model, or one that was tuned. */
MUST_CHECK bool devices_release(struct db *db, const char *wanted, const char *channel,
                                int64_t *release, struct error *error);
