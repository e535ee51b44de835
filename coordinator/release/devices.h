/* Which device model a user or a file name means. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

/* `devices` is that of `db_devices`, and owns the results. */

/* The model that has this name, in either spelling (with `moe`: also after vLLM's fold), or NULL.
 */
const char *devices_named(const json_t *devices, const char *name, bool moe);
/* Whether `wanted` is a name of the device model, or a part of one such as "b70". */
bool devices_match(const char *device_model, const char *wanted);
/* The one model that `wanted` names or matches; with NULL, the only one. Else ERROR_INPUT. */
const char *devices_choose(const json_t *devices, const char *wanted, struct error *error);
