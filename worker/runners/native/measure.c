/* The measure request: load, check, then time in interleaved rounds. */
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "worker/runners/native/baseline.h"
#include "worker/runners/native/operations/operation.h"
#include "worker/runners/native/session.h"

#include <math.h>

enum {
    MAX_CALLS = BACKEND_MAX_RUN / MANIFEST_MAX_STAGES,
    MAX_SAMPLES = 10000,
    /* A sample spans about this long, so that the timer's step does not matter. */
    SAMPLE_US = 500,
    /* A call this long gains nothing from a warm-up. */
    WARM_US = 20000,
    DEFAULT_TIMEOUT_SECONDS = 600,
};

struct candidate {
    const json_t *request;
    json_t *result;
    struct call *call;
    struct baseline *baseline; /* instead of a call */
    bool failed;
    size_t calls; /* in one sample */
    int64_t samples_left;
};

struct measurement {
    struct session *session;
    const struct manifest *manifest;
    struct cell *cell;
    double timeout;
    struct candidate *candidates;
    size_t count;
    const struct candidate *running;
    json_t *seconds;
};

typedef bool step(struct measurement *measurement, struct candidate *candidate,
                  struct fault *fault);

static void account(struct measurement *measurement, const char *what, double since) {
    double total = json_get_real(measurement->seconds, what, 0) + clock_now() - since;
    json_object_set_new(measurement->seconds, what, json_real(total));
}

static struct call *load_call(struct measurement *measurement, const json_t *config,
                              const struct candidate *candidate, struct fault *fault) {
    struct error error;
    struct call *call = call_new(measurement->manifest, measurement->cell->scope, config, &error);
    if (!call)
        fault_set(fault, TRIAL_UNSUPPORTED, "%s", error.message);
    else if (session_load(measurement->session, measurement->manifest, call,
                          json_object_get(candidate->request, "binaries"), fault))
        return call;
    call_free(call);
    return NULL;
}

static void note_most(json_t *result, const char *key, int64_t value) {
    if (value > json_get_int(result, key, -1))
        json_object_set_new(result, key, json_integer(value));
}

static bool load(struct measurement *measurement, struct candidate *candidate,
                 struct fault *fault) {
    const struct session *session = measurement->session;
    const json_t *config = json_object_get(candidate->request, "config");
    if (!json_is_object(config)) {
        candidate->baseline =
            baseline_new(measurement->cell, session->device, session->target.backend, fault);
        return candidate->baseline != NULL;
    }
    candidate->call = load_call(measurement, config, candidate, fault);
    for (size_t i = 0; candidate->call && i < candidate->call->stage_count; i++) {
        const struct call_stage *stage = &candidate->call->stages[i];
        if (!stage->tuned)
            continue;
        note_most(candidate->result, "registers", stage->program->registers);
        note_most(candidate->result, "spill_bytes", stage->program->spill_bytes);
        note_most(candidate->result, "local_bytes", stage->program->local_bytes);
    }
    return candidate->call != NULL;
}

static bool run_poisoned(struct measurement *measurement, const struct call *call,
                         struct comparison *comparison, struct fault *fault) {
    struct backend_queue *queue = measurement->session->queue;
    struct cell *cell = measurement->cell;
    double microseconds;
    return cell_poison(cell, queue, fault) && call_poison_scratch(call, queue, fault) &&
           call_time(call, cell, queue, 1, measurement->timeout, &microseconds, fault) &&
           cell_download(cell, queue, comparison, fault);
}

static bool adopt_default(struct measurement *measurement, struct candidate *candidate,
                          struct fault *fault) {
    struct error error;
    json_t *config =
        manifest_default(measurement->manifest, measurement->session->target.backend, &error);
    if (!config)
        return fault_set(fault, TRIAL_UNSUPPORTED, "%s", error.message);
    struct call *call = load_call(measurement, config, candidate, fault);
    struct comparison comparison = {0};
    bool spoiled = false;
    bool ran = call &&
               cell_restore(measurement->cell, measurement->session->queue, &spoiled, fault) &&
               run_poisoned(measurement, call, &comparison, fault);
    call_free(call);
    json_decref(config);
    if (!ran)
        return false;
    bool usable = !comparison.guards_broken ||
                  error_set(&error, ERROR_FAILED, "wrote outside an output tensor");
    for (size_t i = 0; usable && i < measurement->cell->tensor_count; i++) {
        struct tensor *tensor = measurement->cell->tensors[i];
        usable = tensor->role != TENSOR_OUTPUT || compare_adopt(tensor, &error);
    }
    return usable ||
           fault_set(fault, TRIAL_WRONG, "the default config, whose output is the reference, %s",
                     error.message);
}

static bool wants_check(const struct candidate *candidate) {
    return json_get_bool(candidate->request, "check");
}

static bool prepare_reference(struct measurement *measurement, struct candidate *candidate,
                              struct fault *fault) {
    struct cell *cell = measurement->cell;
    if (cell->has_reference || !wants_check(candidate))
        return true;
    if (cell->operation)
        cell->operation->reference(cell);
    cell->has_reference = cell->operation || adopt_default(measurement, candidate, fault);
    return cell->has_reference;
}

static bool time_calls(struct measurement *measurement, struct candidate *candidate, size_t count,
                       double *microseconds, struct fault *fault) {
    if (candidate->baseline)
        return baseline_time(candidate->baseline, count, microseconds, fault);
    return call_time(candidate->call, measurement->cell, measurement->session->queue, count,
                     measurement->timeout, microseconds, fault);
}

static bool compare_once(struct measurement *measurement, struct candidate *candidate,
                         struct fault *fault) {
    struct comparison comparison = {0};
    double microseconds;
    if (candidate->baseline) {
        if (!baseline_time(candidate->baseline, 1, &microseconds, fault) ||
            !baseline_compare(candidate->baseline, measurement->cell, &comparison, fault))
            return false;
    } else {
        if (!run_poisoned(measurement, candidate->call, &comparison, fault))
            return false;
        cell_compare(measurement->cell, &comparison);
    }
    json_object_set_new(candidate->result, "check", comparison_to_json(&comparison));
    return true;
}

static bool has_passed(const struct candidate *candidate) {
    struct error why;
    return trial_check_passes(json_object_get(candidate->result, "check"), &why);
}

/* A wrong output is judged again only if an earlier candidate may have overwritten the inputs.
 * Otherwise a race, which is wrong only now and then, would get a second chance. */
static bool check(struct measurement *measurement, struct candidate *candidate,
                  struct fault *fault) {
    if (!wants_check(candidate))
        return true;
    struct backend_queue *queue = measurement->session->queue;
    for (bool first = true;; first = false) {
        bool spoiled = false;
        if (!compare_once(measurement, candidate, fault))
            return false;
        if (has_passed(candidate))
            return true;
        if (!cell_restore(measurement->cell, queue, &spoiled, fault))
            return false;
        const json_t *figures = json_object_get(candidate->result, "check");
        if (!first || !spoiled || !json_get_bool(figures, "guards_intact")) {
            candidate->samples_left = 0;
            return true;
        }
    }
}

static void add_sample(struct candidate *candidate, double microseconds) {
    json_t *samples = json_object_get(candidate->result, "samples_us");
    double cutoff = json_get_real(candidate->request, "cutoff_us", 0);
    bool loses = json_array_size(samples) == 0 && cutoff > 0 && microseconds > cutoff;
    json_array_append_new(samples, json_real(microseconds));
    candidate->samples_left = loses ? 0 : candidate->samples_left - 1;
}

static bool warm_up(struct measurement *measurement, struct candidate *candidate,
                    struct fault *fault) {
    double microseconds;
    if (candidate->samples_left <= 0)
        return true;
    if (!time_calls(measurement, candidate, 1, &microseconds, fault))
        return false;
    candidate->calls = (size_t)fmin(ceil(SAMPLE_US / fmax(microseconds, 1)), MAX_CALLS);
    double cutoff = json_get_real(candidate->request, "cutoff_us", 0);
    if (cutoff > 0 && microseconds > cutoff + WARM_US)
        add_sample(candidate, microseconds);
    return true;
}

static bool sample(struct measurement *measurement, struct candidate *candidate,
                   struct fault *fault) {
    double microseconds;
    if (candidate->samples_left <= 0)
        return true;
    if (!time_calls(measurement, candidate, candidate->calls, &microseconds, fault))
        return false;
    add_sample(candidate, microseconds);
    return true;
}

/* What a caller sees: the host's clock, launches included. */
static bool sample_eagerly(struct measurement *measurement, struct candidate *candidate,
                           struct fault *fault) {
    enum {
        EAGER_SAMPLES = 3
    };
    if (!json_get_bool(candidate->request, "eager") || !candidate->call || !candidate->calls)
        return true;
    struct backend_queue *queue = measurement->session->queue;
    json_t *samples = json_array();
    json_object_set_new(candidate->result, "eager_us", samples);
    for (size_t i = 0; i < EAGER_SAMPLES; i++) {
        double start = clock_now();
        bool ok = true;
        for (size_t j = 0; ok && j < candidate->calls; j++)
            ok = call_submit(candidate->call, measurement->cell, queue, fault);
        if (!queue->device->backend->finish(queue, measurement->timeout, fault) || !ok)
            return false;
        json_array_append_new(samples,
                              json_real((clock_now() - start) * 1e6 / (double)candidate->calls));
    }
    return true;
}

/* Takes each candidate through one step. Only a fatal fault ends the request. */
static bool for_each(struct measurement *measurement, step *run, const char *what,
                     struct fault *fault) {
    double start = clock_now();
    for (size_t i = 0; i < measurement->count; i++) {
        struct candidate *candidate = &measurement->candidates[i];
        if (candidate->failed)
            continue;
        if (measurement->running != candidate)
            session_send(measurement->session, json_pack("{s:i}", "running", (int)i));
        measurement->running = candidate;
        if (run(measurement, candidate, fault))
            continue;
        if (fault->fatal)
            return false;
        json_object_clear(candidate->result);
        json_object_update_new(candidate->result, session_failure(fault));
        candidate->failed = true;
        candidate->samples_left = 0;
    }
    account(measurement, what, start);
    return true;
}

static bool samples_wanted(const struct measurement *measurement) {
    for (size_t i = 0; i < measurement->count; i++) {
        if (measurement->candidates[i].samples_left > 0)
            return true;
    }
    return false;
}

static bool run_steps(struct measurement *measurement, struct fault *fault) {
    bool ok = for_each(measurement, load, "load", fault) &&
              for_each(measurement, prepare_reference, "reference", fault) &&
              for_each(measurement, check, "check", fault) &&
              for_each(measurement, warm_up, "timing", fault);
    while (ok && samples_wanted(measurement))
        ok = for_each(measurement, sample, "timing", fault);
    return ok && for_each(measurement, sample_eagerly, "timing", fault);
}

bool request_measure(struct session *session, const struct manifest *manifest,
                     const json_t *request, json_t *answer, struct fault *fault) {
    double start = clock_now();
    session_trim(session);
    struct cell *cell =
        cells_get(&session->cells, manifest, json_object_get(request, "problem"),
                  json_get_int(request, "batch", 0), json_get_int(request, "seed", 0), fault);
    if (!cell)
        return false;
    const json_t *requests = json_object_get(request, "candidates");
    struct measurement measurement = {
        .session = session,
        .manifest = manifest,
        .cell = cell,
        .timeout = json_get_real(request, "timeout", DEFAULT_TIMEOUT_SECONDS),
        .candidates = xcalloc(json_array_size(requests) + 1, sizeof(struct candidate)),
        .count = json_array_size(requests),
        .seconds = json_object(),
    };
    json_t *results = json_array();
    json_object_set_new(answer, "seconds", measurement.seconds);
    json_object_set_new(answer, "candidates", results);
    account(&measurement, "inputs", start);
    for (size_t i = 0; i < measurement.count; i++) {
        struct candidate *candidate = &measurement.candidates[i];
        candidate->request = json_array_get(requests, i);
        candidate->result = json_pack("{s:s, s:[]}", "status", "ok", "samples_us");
        int64_t samples = json_get_int(candidate->request, "samples", 0);
        candidate->samples_left = samples < MAX_SAMPLES ? samples : MAX_SAMPLES;
        json_array_append_new(results, candidate->result);
    }
    bool ok = run_steps(&measurement, fault);
    for (size_t i = 0; i < measurement.count; i++) {
        call_free(measurement.candidates[i].call);
        baseline_free(measurement.candidates[i].baseline);
    }
    free(measurement.candidates);
    return ok;
}
