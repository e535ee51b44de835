/* The sampling policy that the worker sends with each `measure` request (docs/runners.md). */
#pragma once

#include "worker/runners/native/backend.h"

struct policy {
    double cache_multiple, most_copies;
    double long_us, most_burst, rival_factor, shortest_burst_us, longest_burst_us;
    double extra_launches, fewest_repeats, most_repeats, repeats_us;
    double cpu_most_repeats, cpu_repeats_us, eager_samples;
    double checked_launch_us; /* the host's time to prepare, launch and copy one */
    int alternate_rounds;
};

/* The request's, or the standard one if it has none. */
MUST_CHECK bool policy_read(const json_t *request, struct policy *policy, struct fault *fault);
/* How many copies of that many bytes of weights outsize the device's cache. */
size_t policy_copies(const struct policy *policy, const struct backend_device *device,
                     uint64_t bytes);
/* How many launches make one sample: whole rotations of `turns`, where there is time for them. */
size_t policy_burst(const struct policy *policy, double launch_us, double fastest_us, size_t turns);
/* How many checked launches follow the timed ones. */
size_t policy_repeats(const struct policy *policy, double launch_us, bool on_cpu);
