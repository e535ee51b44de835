/* How trials are sampled, and which samples can be true. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/resource.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "common/kernel/trial.h"

#include <math.h>
#include <string.h>

extern const struct resource trial_policies[];

/* No launch is shorter than the first, and no runner is left to work for the second. */
static const double SHORTEST_US = 0.02, LONGEST_US = 1e11;

/* A true time must never be refused, so these lie well above what a card achieves: about twice its
 * 8-bit peak, and more than its cache delivers. The last row is for every other device. */
static const struct {
    const char *name;
    struct trial_work a_second;
} ceilings[] = {
    {"NVIDIA H100", {4e15, 1.5e13}},
    {"NVIDIA H200", {4e15, 1.5e13}},
    {"", {4e16, 1e14}},
};

json_t *trial_policy(bool final) {
    json_t *parts = json_loads(trial_policies[0].bytes, 0, NULL);
    json_t *policy = json_copy(json_object_get(parts, "both"));
    json_object_update(policy, json_object_get(parts, final ? "final" : "explore"));
    json_decref(parts);
    return policy;
}

struct trial_work trial_least_work(const struct kernel *kernel, const json_t *problem,
                                   int64_t batch) {
    /* An MoE manifest gives what even routing costs. Skewed routing may leave a rank far less. */
    double share = text_equal(kernel->operation, "moe") ? 1.0 / 16 : 1;
    return (struct trial_work){share * kernel_cost(kernel, "flops", problem, batch),
                               share * kernel_cost(kernel, "bytes", problem, batch)};
}

bool trial_time_is_possible(double microseconds, struct trial_work work, const char *device_name,
                            struct error *why) {
    if (!(microseconds >= SHORTEST_US && microseconds <= LONGEST_US))
        return error_set(why, ERROR_FAILED, "a time of %.3g us is impossible for any launch",
                         microseconds);
    size_t row = 0;
    while (!text_starts_with(device_name, ceilings[row].name))
        row++;
    double arithmetic_us = 1e6 * work.flops / ceilings[row].a_second.flops;
    double memory_us = 1e6 * work.bytes / ceilings[row].a_second.bytes;
    return microseconds >= fmax(arithmetic_us, memory_us) ||
           error_set(why, ERROR_FAILED,
                     "a time of %.3g us is impossible: the card's %s needs at least %.3g us for "
                     "the \"%s\" of kernel.json",
                     microseconds, arithmetic_us > memory_us ? "arithmetic" : "memory",
                     fmax(arithmetic_us, memory_us), arithmetic_us > memory_us ? "flops" : "bytes");
}
