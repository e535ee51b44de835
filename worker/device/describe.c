#include "worker/device/describe.h"

#include "common/base/json.h"

#include <math.h>

json_t *device_describe(const struct device *device) {
    return json_pack("{s:s, s:o, s:o, s:o, s:s, s:s, s:o, s:o, s:I, s:b, s:b}", "backend",
                     device->backend, "uuid", json_text(device->uuid), "name",
                     json_text(device->name), "model", json_text(device->model), "pci_id",
                     device->pci_id, "pci_address", device->pci_address, "driver",
                     json_text(device->driver), "pin", json_text(device->pin), "memory_bytes",
                     (json_int_t)device->memory_bytes, "integrated", device->integrated,
                     "simulated", device->simulated);
}

static json_t *reading(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *health_describe(const struct health *health) {
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:s?, s:o, s:b}", "clock_mhz", reading(health->clock_mhz),
        "temperature_c", reading(health->temperature_c), "power_w", reading(health->power_w),
        "throttled", health->throttled < 0 ? json_null() : json_boolean(health->throttled),
        "throttle", health->throttle[0] ? health->throttle : NULL, "other_processes",
        health->other_processes < 0 ? json_null() : json_integer(health->other_processes), "lost",
        health->lost);
}
