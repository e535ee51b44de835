#include "common/kernel/trial.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <math.h>

/* Rounding the output to bfloat16 costs about 2e-3; a wrong scale or tile costs far more. */
static const double GEMM_BOUND = 2e-2;
/* Requantising between an MoE layer's two GEMMs alone costs about 2.3e-2. */
static const double LAYER_BOUND = 5e-2;

static const char *const names[] = {
    [TRIAL_OK] = "ok",
    [TRIAL_COMPILE_ERROR] = "compile_error",
    [TRIAL_COMPILE_TIMEOUT] = "compile_timeout",
    [TRIAL_OUT_OF_RESOURCES] = "out_of_resources",
    [TRIAL_OUT_OF_MEMORY] = "out_of_memory",
    [TRIAL_WRONG] = "wrong",
    [TRIAL_CRASH] = "crash",
    [TRIAL_HANG] = "hang",
    [TRIAL_DEVICE_LOST] = "device_lost",
    [TRIAL_UNSUPPORTED] = "unsupported",
    [TRIAL_SKIPPED] = "skipped",
};

const char *trial_status_name(enum trial_status status) {
    return names[status];
}

bool trial_status_parse(const char *name, enum trial_status *status) {
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        if (text_equal(name, names[i])) {
            *status = (enum trial_status)i;
            return true;
        }
    }
    return false;
}

json_t *trial_check_names(unsigned checks) {
    static const char *const words[] = {"output", "inputs", "stale", "repeats", "speed"};
    json_t *list = json_array();
    for (size_t bit = 0; bit < ARRAY_LENGTH(words); bit++)
        if (checks >> bit & 1)
            json_array_append_new(list, json_string(words[bit]));
    return list;
}

static bool within(const json_t *check, const char *key, const char *what, double bound,
                   struct error *why) {
    double value = json_get_real(check, key, NAN);
    return (value >= 0 && value < bound) ||
           error_set(why, ERROR_FAILED, "relative error %s is %.3g; the bound is %g", what, value,
                     bound);
}

bool trial_check_passes(const json_t *check, struct error *why) {
    int64_t non_finite = json_get_int(check, "non_finite", -1);
    if (non_finite < 0)
        return error_set(why, ERROR_FAILED, "the output was not checked");
    if (!json_get_bool(check, "guards_intact"))
        return error_set(why, ERROR_FAILED, "wrote outside its output: a guard band changed");
    if (non_finite > 0)
        return error_set(why, ERROR_FAILED, "%lld output elements are unwritten or not finite",
                         (long long)non_finite);
    return within(check, "relative_l2", "overall", GEMM_BOUND, why) &&
           within(check, "worst_patch", "in the worst 16x16 patch", GEMM_BOUND, why) &&
           (!json_object_get(check, "layer_l2") ||
            within(check, "layer_l2", "of the whole layer", LAYER_BOUND, why));
}
