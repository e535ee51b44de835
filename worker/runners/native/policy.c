#include "worker/runners/native/policy.h"

#include "common/base/json.h"

#include <math.h>

#define FIELD(name) #name, &policy->name

bool policy_read(const json_t *request, struct policy *policy, struct fault *fault) {
    json_t *given = json_object_get(request, "policy");
    given = given ? json_incref(given) : trial_policy(json_get_bool(request, "final"));
    json_error_t why;
    int failed =
        json_unpack_ex(given, &why, 0, "{sF sF sF sF sF sF sF sF sF sF sF sF sF sF sF sb}",
                       FIELD(cache_multiple), FIELD(most_copies), FIELD(long_us), FIELD(most_burst),
                       FIELD(rival_factor), FIELD(shortest_burst_us), FIELD(longest_burst_us),
                       FIELD(extra_launches), FIELD(fewest_repeats), FIELD(most_repeats),
                       FIELD(repeats_us), FIELD(cpu_most_repeats), FIELD(cpu_repeats_us),
                       FIELD(eager_samples), FIELD(checked_launch_us), FIELD(alternate_rounds));
    json_decref(given);
    return !failed || fault_set(fault, TRIAL_UNSUPPORTED, "the policy: %s", why.text);
}

size_t policy_copies(const struct policy *policy, const struct backend_device *device,
                     uint64_t bytes) {
    double wanted =
        bytes ? policy->cache_multiple * (double)device->cache_bytes / (double)bytes : 1;
    return (size_t)fmax(1, fmin(ceil(wanted), policy->most_copies));
}

size_t policy_burst(const struct policy *policy, double launch_us, double fastest_us,
                    size_t turns) {
    /* Rivals get bursts of the same length, and so the same bias. */
    if (launch_us < policy->rival_factor * fastest_us)
        launch_us = fastest_us;
    if (launch_us >= policy->long_us)
        return 1;
    launch_us = fmax(launch_us, 1);
    double rotation_us = launch_us * (double)turns;
    if (rotation_us > policy->longest_burst_us)
        return (size_t)ceil(policy->longest_burst_us / launch_us);
    double rotations = ceil(policy->shortest_burst_us / rotation_us);
    return turns * (size_t)fmax(1, fmin(rotations, floor(policy->most_burst / (double)turns)));
}

size_t policy_repeats(const struct policy *policy, double launch_us, bool on_cpu) {
    double budget_us = on_cpu ? policy->cpu_repeats_us : policy->repeats_us;
    double most = on_cpu ? policy->cpu_most_repeats : policy->most_repeats;
    return (size_t)fmax(policy->fewest_repeats,
                        fmin(budget_us / (launch_us + policy->checked_launch_us), most));
}
