#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "worker/device/vendor.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Intel's driver looks into every process's files for it, while all of the host's cards wait. So
 * a count is reused for many times as long as it took, within bounds. */
static const double COUNT_REUSE_FACTOR = 400, COUNT_MIN_SECONDS = 1, COUNT_MAX_SECONDS = 10;

void health_set_throttle(struct health *health, uint64_t active,
                         const struct throttle_reason *reasons, size_t count) {
    struct text names = {0};
    health->throttled = 0;
    for (size_t i = 0; i < count; i++) {
        if (!(active & reasons[i].bit))
            continue;
        text_printf(&names, "%s%s", names.length ? "," : "", reasons[i].name);
        health->throttled |= reasons[i].disturbs;
    }
    snprintf(health->throttle, sizeof health->throttle, "%s", names.length ? names.data : "none");
    text_free(&names);
}

/* The highest positive reading of the matching sensors, else NAN. */
static double highest_reading(const char *device_folder, const char *sensors) {
    char *pattern = xasprintf("%s/hwmon/hwmon*/%s", device_folder, sensors);
    double highest = NAN;
    glob_t files;
    if (glob(pattern, 0, NULL, &files) == 0) {
        for (size_t i = 0; i < files.gl_pathc; i++) {
            char *content = sysfs_read("%s", files.gl_pathv[i]);
            double reading;
            if (content && text_to_real(content, &reading) && reading > 0)
                highest = fmax(highest, reading);
            free(content);
        }
        globfree(&files);
    }
    free(pattern);
    return highest;
}

void health_read_hwmon(const char *device_folder, struct health *health) {
    if (isnan(health->temperature_c))
        health->temperature_c = highest_reading(device_folder, "temp*_input") / 1e3;
    if (isnan(health->clock_mhz))
        health->clock_mhz = highest_reading(device_folder, "freq1_input") / 1e6;
    if (isnan(health->power_w))
        health->power_w = highest_reading(device_folder, "power1_average") / 1e6;
    if (isnan(health->power_w))
        health->power_w = highest_reading(device_folder, "power1_input") / 1e6;
}

struct health_monitor *health_open(const struct device *device) {
    struct health_monitor *monitor = NULL;
    if (text_equal(device->backend, "xpu"))
        monitor = xpu_health_open(device);
    else if (text_equal(device->backend, "cuda"))
        monitor = cuda_health_open(device);
    if (!monitor)
        monitor = xcalloc(1, sizeof *monitor);
    if (!device->simulated)
        snprintf(monitor->pci_address, sizeof monitor->pci_address, "%s", device->pci_address);
    monitor->hwmon_at = -INFINITY;
    monitor->other_processes = -1;
    return monitor;
}

void health_close(struct health_monitor *monitor) {
    free(monitor);
}

static void complete_from_hwmon(struct health_monitor *monitor, struct health *health) {
    struct health *kept = &monitor->hwmon;
    if (clock_now() - monitor->hwmon_at > SENSOR_SECONDS) {
        char *folder = xasprintf("/sys/bus/pci/devices/%s", monitor->pci_address);
        *kept = *health;
        health_read_hwmon(folder, kept);
        monitor->hwmon_at = clock_now();
        free(folder);
    }
    if (isnan(health->temperature_c))
        health->temperature_c = kept->temperature_c;
    if (isnan(health->clock_mhz))
        health->clock_mhz = kept->clock_mhz;
    if (isnan(health->power_w))
        health->power_w = kept->power_w;
}

struct health health_read(struct health_monitor *monitor) {
    struct health health = {
        .clock_mhz = NAN, .temperature_c = NAN, .power_w = NAN, .throttled = -1};
    if (monitor->read)
        monitor->read(monitor, &health);
    if (monitor->pci_address[0])
        complete_from_hwmon(monitor, &health);
    /* A stranger is looked for again at once, so that a retake can see that it has left. */
    double now = clock_now();
    bool stale = now >= monitor->recount_at;
    if (monitor->count_other_processes && (stale || monitor->other_processes > 0)) {
        monitor->other_processes = monitor->count_other_processes(monitor);
        double reuse = (clock_now() - now) * COUNT_REUSE_FACTOR;
        monitor->recount_at = now + fmin(fmax(reuse, COUNT_MIN_SECONDS), COUNT_MAX_SECONDS);
    }
    health.other_processes = monitor->other_processes;
    return health;
}
