/* Small files, such as those of /sys and /proc. A file that cannot be read is no error here. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

/* The content without trailing space, or NULL. The caller frees. */
char *sysfs_read(const char *format, ...) PRINTF_LIKE(1, 2);
/* What follows `key` and its separators on the first line that starts with it, or NULL. */
const char *sysfs_field(const char *content, const char *key);
/* That field as a number; 0 when absent. */
uint64_t sysfs_number(const char *content, const char *key, int base);
