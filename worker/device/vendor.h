/* What each vendor's module gives to discovery and to the health monitor. */
#pragma once

#include "worker/device/device.h"

/* Starts zeroed. The owner frees `items`. */
struct device_list {
    struct device *items;
    size_t count;
};

/* Each fills an empty list with the cards that the inherited masks allow. False means that the
 * vendor's software is absent or does not start, and `why` says which. */
MUST_CHECK bool xpu_discover(struct device_list *list, struct error *why);
MUST_CHECK bool cuda_discover(struct device_list *list, struct error *why);
/* `root` is put before /sys and /dev: "" on a real host. */
MUST_CHECK bool rocm_discover(const char *root, struct device_list *list, struct error *why);

/* Applies a variable in the syntax of CUDA_VISIBLE_DEVICES: indices or the starts of UUIDs, up to
 * the first entry that names no card. */
void device_list_mask(struct device_list *list, const char *variable);

/* Temperature and power come slowly, from the firmware, while the card stands idle. */
#define SENSOR_SECONDS 0.5

/* Each vendor embeds this at the start of its monitor, which is one allocation. */
struct health_monitor {
    /* Fills in what it knows. */
    void (*read)(struct health_monitor *monitor, struct health *health);
    /* May be NULL. It walks every process, so its answer is reused for a while. */
    int (*count_other_processes)(struct health_monitor *monitor);
    char pci_address[32];
    struct health hwmon;
    double hwmon_at, recount_at;
    int other_processes;
};

/* NULL where the vendor's library cannot watch this card. */
struct health_monitor *xpu_health_open(const struct device *device);
struct health_monitor *cuda_health_open(const struct device *device);

struct throttle_reason {
    uint64_t bit;
    const char *name;
    bool disturbs;
};

void health_set_throttle(struct health *health, uint64_t active,
                         const struct throttle_reason *reasons, size_t count);
/* Fills unknown readings from the kernel's sensors under a PCI device's folder. */
void health_read_hwmon(const char *device_folder, struct health *health);
