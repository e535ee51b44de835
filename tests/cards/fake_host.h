/* A folder that stands for a host's root, with the files of /sys and /dev that a test puts there.
 */
#pragma once

#include "common/base/files.h"
#include "common/base/memory.h"
#include "tests/unit.h"

#include <stdlib.h>

static char root[] = "/tmp/tunefleet-host-XXXXXX";

static inline void put(const char *folder, const char *name, const char *content) {
    char *parent = xasprintf("%s/%s", root, folder), *path = xasprintf("%s/%s", parent, name);
    struct error error;
    assert_true(folder_create(parent, 0755, &error));
    assert_true(file_write_atomic(path, content, strlen(content), 0644, &error));
    free(parent);
    free(path);
}

static inline int remove_host(void **state) {
    (void)state;
    return !folder_remove(root);
}
