/* The one rule that says whether a candidate is right. Both runners only report figures. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/trial.h"

#include <math.h>

/* Rounding to bfloat16 costs about 2e-3; a wrong scale or tile costs far more. */
static const double USUAL_BOUND = 2e-2;
/* Requantising between an MoE layer's two GEMMs alone costs about 2.3e-2. */
static const double LAYER_BOUND = 5e-2;

/* The first that starts the type's name applies. Integers must be exact. */
static const struct {
    const char *prefix;
    double bound;
} bounds[] = {
    {"float32", 4e-3},                        /* a product in TF32 costs about 1e-3 */
    {"float64", 4e-3},     {"float16", 1e-2}, /* some kernels compute it through bfloat16 */
    {"e4m3", 8e-2},                           /* rounding one value costs up to 6.3e-2 */
    {"float8_e4m3", 8e-2}, {"float8_e5m2", 0.16}, {"int", 0}, {"uint", 0}, {"bool", 0},
};

/* What the outputs held before a launch. "timed" is what the timed launches left. */
static const char *const befores[] = {"nan", "positive", "negative", "timed"};

static double bound_of(const char *type, double tolerance) {
    for (size_t i = 0; tolerance <= 0 && i < ARRAY_LENGTH(bounds); i++)
        if (text_starts_with(type, bounds[i].prefix))
            return bounds[i].bound;
    return tolerance > 0 ? tolerance : USUAL_BOUND;
}

static bool within(const json_t *figures, const char *key, const char *what, double bound,
                   struct error *why) {
    double value = json_get_real(figures, key, NAN);
    if (value == 0 || (value > 0 && value < bound))
        return true;
    const char *type = json_get_string(figures, "type", NULL);
    return error_set(why, ERROR_FAILED, "relative error %s is %.3g; the bound%s%s is %g", what,
                     value, type ? " for " : "", type ? type : "", bound);
}

static bool output_passes(const json_t *figures, double tolerance, struct error *why) {
    int64_t non_finite = json_get_int(figures, "non_finite", -1);
    if (non_finite < 0)
        return error_set(why, ERROR_FAILED, "the output was not checked");
    if (non_finite > 0)
        return error_set(why, ERROR_FAILED, "%lld output elements are unwritten or not finite",
                         (long long)non_finite);
    double bound = bound_of(json_get_string(figures, "type", ""), tolerance);
    return within(figures, "relative_l2", "overall", bound, why) &&
           within(figures, "worst_patch", "in the worst 16x16 patch", bound, why);
}

static bool launch_passes(const json_t *launch, double tolerance, struct error *why) {
    const json_t *outputs = json_object_get(launch, "outputs");
    bool ok = output_passes(json_array_get(outputs, 0), tolerance, why);
    for (size_t i = 1; ok && i < json_array_size(outputs); i++)
        ok = output_passes(json_array_get(outputs, i), tolerance, why);
    return ok;
}

static size_t before_of(const json_t *launch) {
    size_t kind = 0;
    while (kind + 1 < ARRAY_LENGTH(befores) &&
           !text_equal(befores[kind], json_get_string(launch, "before", "")))
        kind++;
    return kind;
}

/* Which launches fail names the cause: those that start alike end alike, unless there is a race. */
static bool launches_pass(const json_t *launches, double tolerance, struct error *why) {
    size_t passed[ARRAY_LENGTH(befores)] = {0}, failed[ARRAY_LENGTH(befores)] = {0};
    size_t count = json_array_size(launches), failures = 0, first = 0;
    bool unwritten[ARRAY_LENGTH(befores)] = {0};
    for (size_t i = 0; i < count; i++) {
        const json_t *launch = json_array_get(launches, i);
        size_t kind = before_of(launch);
        struct error later;
        struct error *found = failures ? &later : why;
        if (launch_passes(launch, tolerance, found)) {
            passed[kind]++;
            continue;
        }
        failed[kind]++;
        first = failures++ ? first : kind;
        const json_t *outputs = json_object_get(launch, "outputs");
        for (size_t j = 0; j < json_array_size(outputs); j++)
            unwritten[kind] |= json_get_int(json_array_get(outputs, j), "non_finite", 0) > 0;
    }
    if (failures == 0)
        return true;
    bool erratic = false;
    for (size_t kind = 0; kind < ARRAY_LENGTH(befores); kind++)
        erratic |= passed[kind] && failed[kind];
    if (erratic)
        return error_prefix(why, "right only sometimes, as in a race: wrong in %zu of %zu launches",
                            failures, count);
    if (failures == failed[ARRAY_LENGTH(befores) - 1])
        return error_prefix(why, "right only sometimes: wrong after its timed launches");
    if (failures < count || (unwritten[0] && failed[1] && !unwritten[1]))
        return error_prefix(why, "its result depends on what the output held before (stale %s)",
                            first == 0 ? "NaN" : "finite values");
    return false;
}

static bool memory_is_intact(const json_t *check, struct error *why) {
    const char *overrun = json_get_string(check, "overran_input", NULL);
    const char *changed = json_get_string(check, "changed_input", NULL);
    if (overrun)
        return error_set(why, ERROR_FAILED, "wrote outside its input %s: a guard band changed",
                         overrun);
    if (changed)
        return error_set(why, ERROR_FAILED,
                         "changed its input %s; if it is meant to, declare that tensor as updated "
                         "in place",
                         changed);
    return json_get_bool(check, "guards_intact") ||
           error_set(why, ERROR_FAILED, "wrote outside its output: a guard band changed");
}

bool trial_check_within(const json_t *check, double tolerance, struct error *why) {
    if (!json_is_object(check))
        return error_set(why, ERROR_FAILED, "the output was not checked");
    if (!memory_is_intact(check, why))
        return false;
    int64_t conflicts = json_get_int(check, "conflicts", 0);
    if (conflicts > 0)
        return error_set(why, ERROR_FAILED,
                         "right only sometimes, since it has a race: two work-groups write "
                         "different values to %lld output elements without atomics",
                         (long long)conflicts);
    const json_t *launches = json_object_get(check, "launches");
    bool right = json_array_size(launches) ? launches_pass(launches, tolerance, why)
                                           : output_passes(check, tolerance, why);
    if (!right && text_equal(json_get_string(check, "reference", NULL), "default"))
        error_prefix(why, "compared with the kernel's default config");
    return right &&
           (!json_object_get(check, "layer_l2") ||
            within(check, "layer_l2", "of the whole layer", fmax(LAYER_BOUND, tolerance), why));
}

bool trial_check_passes(const json_t *check, struct error *why) {
    return trial_check_within(check, 0, why);
}

unsigned trial_checks_run(const json_t *check) {
    const json_t *launches = json_object_get(check, "launches");
    bool seen[ARRAY_LENGTH(befores)] = {0};
    for (size_t i = 0; i < json_array_size(launches); i++)
        seen[before_of(json_array_get(launches, i))] = true;
    /* A runner that lists its launches also audits the inputs. */
    return (json_is_object(check) ? CHECK_OUTPUT : 0) |
           (json_array_size(launches) ? CHECK_INPUTS : 0) |
           (seen[0] && seen[1] && seen[2] ? CHECK_STALE : 0) | (seen[3] ? CHECK_REPEATS : 0);
}
