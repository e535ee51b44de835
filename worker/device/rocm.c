/* AMD cards, from the topology that the amdgpu driver publishes. Health comes from hwmon. */
#include "common/base/files.h"
#include "common/base/memory.h"
#include "common/base/sysfs.h"
#include "worker/device/vendor.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The runtime leaves out, and does not count, CPU nodes and cards that it cannot open. */
static bool is_usable_gpu(const char *root, const char *properties) {
    char *render = xasprintf("%s/dev/dri/renderD%" PRIu64, root,
                             sysfs_number(properties, "drm_render_minor", 10));
    bool usable = sysfs_number(properties, "simd_count", 10) && access(render, R_OK | W_OK) == 0;
    free(render);
    return usable;
}

static struct device describe_card(const char *root, const char *properties, size_t index) {
    struct device card = {.backend = "rocm",
                          .unset = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}};
    unsigned id = sysfs_number(properties, "device_id", 10);
    unsigned location = sysfs_number(properties, "location_id", 10);
    snprintf(card.pci_id, sizeof card.pci_id, "%04x:%04x",
             (unsigned)sysfs_number(properties, "vendor_id", 10), id);
    snprintf(card.pci_address, sizeof card.pci_address, "%04x:%02x:%02x.%x",
             (unsigned)sysfs_number(properties, "domain", 10), location >> 8, (location >> 3) & 31,
             location & 7);
    uint64_t serial = sysfs_number(properties, "unique_id", 10);
    if (serial)
        snprintf(card.uuid, sizeof card.uuid, "GPU-%016" PRIx64, serial);
    else
        snprintf(card.uuid, sizeof card.uuid, "PCI-%s", card.pci_address);
    snprintf(card.pin, sizeof card.pin, "ROCR_VISIBLE_DEVICES=%zu", index);

    char *name = sysfs_read("%s/sys/bus/pci/devices/%s/product_name", root, card.pci_address);
    char *memory =
        sysfs_read("%s/sys/bus/pci/devices/%s/mem_info_vram_total", root, card.pci_address);
    char *driver = sysfs_read("%s/sys/module/amdgpu/version", root);
    if (!driver)
        driver = sysfs_read("/proc/sys/kernel/osrelease");
    if (name && *name)
        snprintf(card.name, sizeof card.name, "%s", name);
    else
        snprintf(card.name, sizeof card.name, "AMD GPU [0x%04x]", id);
    card.memory_bytes = memory ? strtoull(memory, NULL, 10) : 0;
    snprintf(card.driver, sizeof card.driver, "%s", driver ? driver : "");
    free(name);
    free(memory);
    free(driver);
    return card;
}

bool rocm_discover(const char *root, struct device_list *list, struct error *why) {
    unsigned node = 0;
    for (;; node++) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/sys/class/kfd/kfd/topology/nodes/%u", root, node);
        if (!folder_exists(folder))
            break;
        char *properties = sysfs_read("%s/properties", folder);
        if (is_usable_gpu(root, properties)) {
            struct device card = describe_card(root, properties, list->count);
            *ARRAY_APPEND(list->items, list->count) = card;
        }
        free(properties);
    }
    if (node == 0)
        return error_set(why, ERROR_FAILED, "the amdgpu driver is not loaded");
    device_list_mask(list, "ROCR_VISIBLE_DEVICES");
    device_list_mask(list, getenv("HIP_VISIBLE_DEVICES") ? "HIP_VISIBLE_DEVICES"
                                                         : "CUDA_VISIBLE_DEVICES");
    return true;
}
