/* What a worker was started with. The strings are borrowed, and outlive it. */
#pragma once

#include "worker/child/runner.h"

struct worker_settings {
    const char *coordinator;
    const char *key_file; /* may be NULL, as may the next four */
    const char *pool;
    const char *devices;
    const char *host_name;
    const char *alive_file;
    const char *cache_folder;
    uint64_t cache_bytes;
    unsigned compile_slots; /* 0: one for each core that we may use */
    bool allow_kernel_code;
    const char *const *preload;
    size_t preload_count;
    /* May refuse what discovery has found. */
    bool (*accept_cards)(const char *selection, const struct device *devices, size_t count,
                         struct error *error);
    struct runner_settings runner; /* the worker fills in `cache` */
    double compile_seconds;
    double trial_seconds; /* 0: by the kind of card */
    double idle_seconds;
    double quarantine_seconds;
    uint64_t runner_growth_bytes;
};
