/* Which build of Intel's graphics compiler the driver will load. */
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/device/device.h"

#include <dlfcn.h>
#include <glib.h>
#include <link.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Where the loader finds it. Upgrades replace the file or link behind that path. */
static const char *library_path(void) {
    static const char *const names[] = {"libigc.so.2", "libigc.so.1"};
    static struct link_map *library;
    for (size_t i = 0; !library && i < ARRAY_LENGTH(names); i++) {
        void *handle = dlopen(names[i], RTLD_LAZY | RTLD_LOCAL);
        if (handle)
            dlinfo(handle, RTLD_DI_LINKMAP, &library);
    }
    return library ? library->l_name : NULL;
}

char *device_compiler(const struct device *device) {
    const char *path = text_equal(device->backend, "xpu") ? library_path() : NULL;
    g_autofree char *file = path ? realpath(path, NULL) : NULL;
    struct stat status;
    if (!file || stat(file, &status) != 0)
        return NULL;
    /* The name has the version; the size tells two builds of one version apart. */
    g_autofree char *name = g_path_get_basename(file);
    return xasprintf("%s (%lld bytes)", name, (long long)status.st_size);
}
