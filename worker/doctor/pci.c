#include "worker/doctor/pci.h"

#include "common/base/memory.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DISPLAY_CLASS = 0x03,
    BAR_COUNT = 6,
};

static unsigned read_hex(const char *folder, const char *name) {
    char *content = sysfs_read("%s/%s", folder, name);
    unsigned value = content ? (unsigned)strtoul(content, NULL, 16) : 0;
    free(content);
    return value;
}

/* Each line is "start end flags". */
static uint64_t largest_bar(const char *folder) {
    char *content = sysfs_read("%s/resource", folder), *at = content;
    uint64_t largest = 0;
    for (int bar = 0; at && bar < BAR_COUNT; bar++) {
        uint64_t start = strtoull(at, &at, 16), end = strtoull(at, &at, 16);
        if (end > start && end - start >= largest)
            largest = end - start + 1;
        at = strchr(at, '\n');
    }
    free(content);
    return largest;
}

static void read_names(const char *folder, struct pci_gpu *gpu) {
    char *event = sysfs_read("%s/uevent", folder);
    const char *driver = event && text_starts_with(event, "DRIVER=") ? strchr(event, '=') + 1 : "";
    snprintf(gpu->driver, sizeof gpu->driver, "%.*s", (int)strcspn(driver, "\n"), driver);
    free(event);
    char *pattern = xasprintf("%s/drm/renderD*", folder);
    glob_t nodes = {0};
    if (glob(pattern, 0, NULL, &nodes) == 0)
        snprintf(gpu->render_node, sizeof gpu->render_node, "%s",
                 strrchr(nodes.gl_pathv[0], '/') + 1);
    globfree(&nodes);
    free(pattern);
}

struct pci_gpu *pci_gpus(const char *root, size_t *count) {
    struct pci_gpu *gpus = NULL;
    char *pattern = xasprintf("%s/sys/bus/pci/devices/*", root);
    glob_t folders = {0};
    *count = 0;
    glob(pattern, 0, NULL, &folders);
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        const char *folder = folders.gl_pathv[i];
        if (read_hex(folder, "class") >> 16 != DISPLAY_CLASS)
            continue;
        struct pci_gpu *gpu = ARRAY_APPEND(gpus, *count);
        snprintf(gpu->address, sizeof gpu->address, "%s", strrchr(folder, '/') + 1);
        gpu->vendor = read_hex(folder, "vendor");
        gpu->device = read_hex(folder, "device");
        gpu->largest_bar = largest_bar(folder);
        /* Intel's integrated GPUs always have this function of the root bus. */
        gpu->integrated =
            gpu->vendor == PCI_VENDOR_INTEL && text_starts_with(gpu->address, "0000:00:02.");
        read_names(folder, gpu);
    }
    globfree(&folders);
    free(pattern);
    return gpus;
}
