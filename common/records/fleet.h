/* Workers, their cards and their tasks, as the core hands them to the database. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A figure of 0 is unknown. */
struct card_record {
    const char *uuid, *backend, *device_model, *device_name, *driver;
    bool simulated;
    const char *state, *reason, *throttle;
    json_t *toolchain; /* NULL until a survey has shown it */
    double clock_mhz, temperature_c, power_w, trials_per_second;
};

struct worker_record {
    const char *id, *host, *pool, *key_name, *software;
    const char *state; /* "active", "draining" or "gone" */
    int64_t compile_slots;
    struct card_record *cards;
    size_t card_count;
};

struct task_record {
    int64_t id, job, environment;
    const char *host, *uuid; /* of its card */
    const char *state;       /* "leased", then "done", "returned" or "expired" */
    bool final, calibration;
};
