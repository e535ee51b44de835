/* Files built into the binary by `embed_files` in cmake/embed.cmake. */
#pragma once

#include <stddef.h>

/* A list is sorted by name and ends with a NULL name. A NUL follows each file's bytes. */
struct resource {
    const char *name;
    const char *bytes;
    size_t length;
};
