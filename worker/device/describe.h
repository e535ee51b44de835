/* Cards and their readings as JSON, for reports. Each result is a new reference. */
#pragma once

#include "worker/device/device.h"

#include <jansson.h>

json_t *device_describe(const struct device *device);
/* What is unknown is null. */
json_t *health_describe(const struct health *health);
