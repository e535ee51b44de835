/* The checks of one card: each runner, its stopwatch, and the card's health. */
#pragma once

#include "worker/doctor/tools.h"

struct examination {
    const struct runner_settings *settings;
    struct tools tools;
    const struct device *device;
    struct health_monitor *monitor;
    json_t *findings;
};

/* Holds the card's lock meanwhile. Cards may be examined on a thread each. */
void examination_run(const struct examination *examination);
