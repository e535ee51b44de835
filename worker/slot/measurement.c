#include "worker/slot/measurement.h"

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/stats.h"
#include "common/base/text.h"
#include "common/kernel/reproducer.h"
#include "worker/child/answer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    RETAKES = 2,
    SAMPLES_MAX = 10000,
};

/* Stock quantises its input and, for experts, again between two GEMMs; the reference does not. */
static const double STOCK_TOLERANCE = 0.15;
/* The wire and the database take no larger figure. */
static const double LARGEST_FIGURE = 1e30;

bool health_is_disturbed(const struct health *health) {
    return health->throttled == 1 || health->other_processes > 0;
}

static protobuf_c_boolean copy_reading(double reading, double *field) {
    bool known = fabs(reading) <= LARGEST_FIGURE;
    *field = known ? reading : 0;
    return known;
}

bool health_to_wire(const struct health *health, Wire__Health *wire) {
    wire__health__init(wire);
    wire->has_clock_mhz = copy_reading(health->clock_mhz, &wire->clock_mhz);
    wire->has_temperature_c = copy_reading(health->temperature_c, &wire->temperature_c);
    wire->has_power_w = copy_reading(health->power_w, &wire->power_w);
    wire->throttle = health->throttle[0] ? xstrdup(health->throttle) : NULL;
    wire->has_other_processes = health->other_processes >= 0;
    wire->other_processes = wire->has_other_processes ? (uint32_t)health->other_processes : 0;
    return wire->has_clock_mhz || wire->has_temperature_c || wire->has_power_w || wire->throttle ||
           wire->has_other_processes;
}

/* A retake repeats only the timing. */
static bool needs_check(const struct order *order) {
    return order->wire->check && !order->trial.has_error;
}

static uint32_t samples_wanted(const struct order *order) {
    return order->twin ? 0 : order->wire->samples;
}

static json_t *describe_candidate(const struct task *task, const struct order *order) {
    const Wire__Order *wire = order->wire;
    json_t *binaries = json_object();
    for (size_t i = 0; order->variant && i < order->variant->binary_count; i++) {
        const struct binary *binary = order->variant->binaries[i];
        json_object_set_new(binaries, binary->recipe.key, json_text(binary->folder));
    }
    json_t *candidate =
        json_pack("{s:O?, s:o, s:I, s:b, s:b}", "config",
                  wire->has_config ? json_array_get(task->configs, wire->config) : NULL, "binaries",
                  binaries, "samples", (json_int_t)samples_wanted(order), "check",
                  needs_check(order), "eager", wire->eager);
    if (wire->baseline)
        json_object_set_new(candidate, "baseline", json_text(wire->baseline));
    if (wire->has_cutoff_us && wire->cutoff_us > 0)
        json_object_set_new(candidate, "cutoff_us", json_real(wire->cutoff_us));
    return candidate;
}

json_t *measurement_request(const struct measurement *measurement) {
    const struct task *task = measurement->task;
    const struct step *step = measurement->group->next;
    json_t *candidates = json_array();
    for (size_t i = 0; i < step->order_count; i++)
        if (order_is_asked(step->orders[i]))
            json_array_append_new(candidates, describe_candidate(task, step->orders[i]));
    return json_pack("{s:s, s:o, s:O, s:I, s:I, s:b, s:O, s:o, s:o}", "op", "measure", "kernel",
                     json_text(task->kernel_folder), "problem", measurement->group->problem,
                     "batch", (json_int_t)step->cell->batch, "seed",
                     (json_int_t)(task->wire->seed & INT64_MAX), "final", task->wire->final,
                     "serve_flags", task->serve_flags, "policy", trial_policy(task->wire->final),
                     "candidates", candidates);
}

static bool is_fault(const json_t *part) {
    enum trial_status status = answer_status(part);
    return status == TRIAL_CRASH || status == TRIAL_HANG || status == TRIAL_DEVICE_LOST ||
           (status != TRIAL_OK && json_get_bool(part, "fatal"));
}

bool measurement_find_fault(const json_t *answer, int64_t *candidate, enum trial_status *status,
                            const char **message) {
    const json_t *candidates = json_object_get(answer, "candidates");
    const json_t *culprit = is_fault(answer) ? answer : NULL;
    int64_t announced = *candidate;
    /* The first with a fault, unless the one that was running has one too. */
    for (size_t i = json_array_size(candidates); i-- > 0;) {
        if (!is_fault(json_array_get(candidates, i)))
            continue;
        culprit = json_array_get(candidates, i);
        *candidate = (int64_t)i;
        if (*candidate == announced)
            break;
    }
    *status = answer_status(culprit);
    *message = answer_message(culprit);
    return culprit != NULL;
}

enum {
    REPRODUCERS_SHOWN = 3
};

static void log_reproducer(const struct measurement *measurement, const struct order *order) {
    const struct task *task = measurement->task;
    if (!order->wire->has_config)
        return;
    char *command = reproducer_command(&(struct reproducer){
        .kernel = task->kernel_folder,
        .problem = measurement->group->problem,
        .config = json_array_get(task->configs, order->wire->config),
        .batch = measurement->group->next->cell->batch,
        .seed = (int64_t)task->wire->seed,
    });
    /* A local campaign shows only its worker's warnings. A broken kernel fails on every cell, so
     * only the first few are one. */
    static size_t logged;
    log_write(logged++ < REPRODUCERS_SHOWN ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
              "a trial ended as %s; to repeat it: %s", order->trial.status, command);
    free(command);
}

static void condemn(const struct measurement *measurement, struct variant *variant,
                    enum trial_status status, const char *message) {
    if (!variant || variant->verdict != TRIAL_OK)
        return;
    char *problem = json_describe(measurement->group->problem);
    variant->verdict = status;
    variant->reason = xasprintf("not run, since the same binary failed on %s M=%" PRIu32 ": %s",
                                problem, measurement->group->next->cell->batch, message);
    free(problem);
}

static void fail_cell(const struct measurement *measurement, enum trial_status status,
                      const char *message) {
    const struct step *step = measurement->group->next;
    for (size_t i = 0; i < step->order_count; i++)
        if (!order_is_settled(step->orders[i]))
            task_settle(measurement->task, step->orders[i], status, message);
}

static struct order *find_candidate(const struct step *step, int64_t candidate) {
    for (size_t i = 0; i < step->order_count; i++)
        if (order_is_asked(step->orders[i]) && candidate-- == 0)
            return step->orders[i];
    return NULL;
}

bool measurement_runs_stock(const struct measurement *measurement, int64_t candidate) {
    const struct order *order = find_candidate(measurement->group->next, candidate);
    return order && order->wire->baseline;
}

void measurement_blame(const struct measurement *measurement, int64_t candidate,
                       enum trial_status status, const char *message) {
    struct step *step = measurement->group->next;
    struct order *order = candidate >= 0 ? find_candidate(step, candidate) : NULL;
    if (!order) {
        if (step->faults++)
            fail_cell(measurement, status, message);
    } else if (order->faults++) {
        task_settle(measurement->task, order, status, message);
        log_reproducer(measurement, order);
        /* Each further cell would cost two restarts. A final's cells are worth that. */
        if (!measurement->task->wire->final && status != TRIAL_OUT_OF_MEMORY)
            condemn(measurement, order->variant, status, message);
    }
}

void measurement_fail_build(const struct measurement *measurement, int64_t candidate,
                            const char *message) {
    struct order *order = find_candidate(measurement->group->next, candidate);
    if (!order)
        return;
    task_settle(measurement->task, order, TRIAL_COMPILE_TIMEOUT, message);
    condemn(measurement, order->variant, TRIAL_COMPILE_TIMEOUT, message);
}

static bool times_are_possible(const struct measurement *measurement, const struct order *order,
                               const json_t *list, struct error *why) {
    struct trial_work work = text_equal(order->wire->baseline, "overhead")
                                 ? (struct trial_work){0}
                                 : measurement->group->next->work;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = trial_time_is_possible(json_number_value(json_array_get(list, i)), work,
                                    measurement->task->device->name, why);
    return ok;
}

/* NULL unless there are some. */
static double *read_times(const json_t *list, size_t *count) {
    *count = json_array_size(list) < SAMPLES_MAX ? json_array_size(list) : SAMPLES_MAX;
    double *times = *count ? xcalloc(*count, sizeof *times) : NULL;
    for (size_t i = 0; i < *count; i++)
        times[i] = json_number_value(json_array_get(list, i));
    return times;
}

static void note_checks(Wire__Trial *trial, unsigned checks) {
    trial->has_checks = true;
    trial->checks |= checks;
}

static protobuf_c_boolean read_count(const json_t *result, const char *key, uint32_t *field) {
    int64_t value = json_get_int(result, key, -1);
    bool known = value >= 0 && value <= INT32_MAX;
    *field = known ? (uint32_t)value : 0;
    return known;
}

static void read_implementation(Wire__Trial *trial, const json_t *result) {
    const char *name = json_get_string(result, "implementation", NULL);
    if (name && !trial->implementation)
        trial->implementation = answer_tidy_message(name);
    trial->has_runs_tuned_kernel = trial->runs_tuned_kernel =
        json_get_bool(result, "runs_tuned_kernel");
}

static void skip_larger_batches(const struct measurement *measurement, const struct order *slow) {
    const struct step *here = measurement->group->next;
    for (const struct step *step = here + 1; step < measurement->group->end; step++)
        for (size_t i = 0; step->cell->batch > here->cell->batch && i < step->order_count; i++) {
            struct order *order = step->orders[i];
            if (!order_is_settled(order) && order->wire->has_config == slow->wire->has_config &&
                order->wire->config == slow->wire->config)
                task_settle(measurement->task, order, TRIAL_SKIPPED, NULL);
        }
}

void measurement_settle_timed(const struct measurement *measurement, struct order *order) {
    const Wire__Trial *trial = &order->trial;
    task_settle(measurement->task, order, TRIAL_OK, order->twin);
    if (order->wire->has_abandon_us && order->wire->abandon_us > 0 && trial->samples_us &&
        !trial->disturbed &&
        stats_median(trial->samples_us, trial->n_samples_us) > order->wire->abandon_us)
        skip_larger_batches(measurement, order);
}

static void accept_times(const struct measurement *measurement, struct order *order,
                         const json_t *result, const struct health *health) {
    Wire__Trial *trial = &order->trial;
    const json_t *samples = json_object_get(result, "samples_us");
    const json_t *eager_samples = json_object_get(result, "eager_us");
    struct error why = {.message = "the runner's samples are missing"};
    if (samples_wanted(order))
        note_checks(trial, CHECK_SPEED);
    /* The clock may be at fault, so this does not mark the config as wrong for good. */
    if ((samples_wanted(order) && !json_array_size(samples)) ||
        !times_are_possible(measurement, order, samples, &why) ||
        !times_are_possible(measurement, order, eager_samples, &why)) {
        task_settle(measurement->task, order, TRIAL_CRASH, why.message);
        return;
    }
    if (samples_wanted(order)) {
        trial->samples_us = read_times(samples, &trial->n_samples_us);
        trial->has_disturbed = trial->disturbed = health_is_disturbed(health);
    }
    size_t eager_count;
    double *eager = read_times(eager_samples, &eager_count);
    trial->has_eager_us = eager != NULL;
    trial->eager_us = eager ? stats_median(eager, eager_count) : 0;
    free(eager);
    if (health_to_wire(health, &order->health))
        trial->health = &order->health;
    measurement_settle_timed(measurement, order);
}

/* False if the order is now settled as wrong. */
static bool judge_check(const struct measurement *measurement, struct order *order,
                        const json_t *result) {
    const json_t *check = json_object_get(result, "check");
    if (!needs_check(order) && !json_is_object(check))
        return true;
    double error = json_get_real(check, "relative_l2", -1);
    order->trial.has_error = error >= 0;
    order->trial.error = fmin(fmax(error, 0), LARGEST_FIGURE);
    note_checks(&order->trial, trial_checks_run(check));
    const char *reference = json_get_string(check, "reference", NULL);
    if (!order->trial.reference && text_is_choice(reference, TRIAL_REFERENCES))
        order->trial.reference = xstrdup(reference);
    struct error why;
    if (trial_check_within(
            check, order->wire->baseline ? STOCK_TOLERANCE : measurement->task->tolerance, &why))
        return true;
    task_settle(measurement->task, order, TRIAL_WRONG, why.message);
    condemn(measurement, order->variant, TRIAL_WRONG, why.message);
    log_reproducer(measurement, order);
    return false;
}

static enum measurement_outcome judge_failure(const struct measurement *measurement,
                                              struct order *order, const json_t *result) {
    enum trial_status status = answer_status(result);
    struct variant *variant = order->variant;
    bool corrupt = variant && json_get_bool(result, "corrupt");
    if (corrupt && !variant->rebuilt) {
        variant->rebuilt = true;
        for (size_t i = 0; i < variant->binary_count; i++)
            binaries_rebuild(measurement->task->binaries, variant->binaries[i]);
        return MEASUREMENT_DONE;
    }
    if (status == TRIAL_OUT_OF_MEMORY && order->faults++ == 0)
        return MEASUREMENT_NO_MEMORY;
    task_settle(measurement->task, order, status, answer_message(result));
    if (corrupt || status == TRIAL_WRONG)
        condemn(measurement, variant, status, answer_message(result));
    return MEASUREMENT_DONE;
}

enum measurement_outcome measurement_judge(const struct measurement *measurement,
                                           const json_t *answer, const struct health *health,
                                           bool may_retake) {
    struct step *step = measurement->group->next;
    enum trial_status status = answer_status(answer);
    if (status == TRIAL_OUT_OF_MEMORY && step->faults++ == 0)
        return MEASUREMENT_NO_MEMORY;
    if (status != TRIAL_OK) {
        fail_cell(measurement, status, answer_message(answer));
        return MEASUREMENT_DONE;
    }

    /* First the failures and the checks, which stand whatever becomes of the timings. */
    const json_t **results = xcalloc(step->order_count, sizeof *results);
    enum measurement_outcome outcome = MEASUREMENT_DONE;
    bool incomplete = false;
    for (size_t i = 0, position = 0; i < step->order_count; i++) {
        struct order *order = step->orders[i];
        if (!order_is_asked(order))
            continue;
        const json_t *result = json_array_get(json_object_get(answer, "candidates"), position++);
        Wire__Trial *trial = &order->trial;
        trial->has_registers = read_count(result, "registers", &trial->registers);
        trial->has_spill_bytes = read_count(result, "spill_bytes", &trial->spill_bytes);
        trial->has_local_bytes = read_count(result, "local_bytes", &trial->local_bytes);
        read_implementation(trial, result);
        trial->has_memory_gbps =
            copy_reading(json_get_real(answer, "memory_gbps", NAN), &trial->memory_gbps);
        if (answer_status(result) != TRIAL_OK) {
            if (judge_failure(measurement, order, result) == MEASUREMENT_NO_MEMORY)
                outcome = MEASUREMENT_NO_MEMORY;
            incomplete |= !order_is_settled(order);
        } else if (judge_check(measurement, order, result)) {
            results[i] = result;
        }
    }

    /* A cell's timings come from one interleaved run, so a retry repeats them all. */
    bool retake = may_retake && health_is_disturbed(health) && step->retakes < RETAKES;
    for (size_t i = 0; i < step->order_count; i++) {
        struct order *order = step->orders[i];
        if (results[i] && (!samples_wanted(order) || !(retake || incomplete)))
            accept_times(measurement, order, results[i], health);
        else if (results[i] && retake && outcome == MEASUREMENT_DONE)
            outcome = MEASUREMENT_DISTURBED;
    }
    step->retakes += outcome == MEASUREMENT_DISTURBED;
    free(results);
    return outcome;
}
