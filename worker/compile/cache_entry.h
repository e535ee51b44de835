/* One folder of the binary cache, and the seal that lists its files with their hashes. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

MUST_CHECK bool cache_entry_seal(const char *folder, const char *key, double compile_seconds,
                                 struct error *error);
/* Whether it is `key`'s entry and every sealed file is as it was. If so, it counts as used now. */
bool cache_entry_verify(const char *folder, const char *key, double *compile_seconds);
/* The space that it takes, and its last use in seconds since the epoch. Zeros without a seal. */
void cache_entry_usage(const char *folder, uint64_t *bytes, double *used_at);
