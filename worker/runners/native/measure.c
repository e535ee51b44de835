/* The measure request: load, check, time in interleaved rounds, and check again. */
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/baseline.h"
#include "worker/runners/native/inspection.h"
#include "worker/runners/native/operations/operation.h"
#include "worker/runners/native/session.h"

#include <float.h>
#include <glib.h>
#include <math.h>

enum {
    MAX_CALLS = BACKEND_MAX_RUN / MANIFEST_MAX_STAGES,
    MAX_SAMPLES = 10000,
    /* A call this long gains nothing from a warm-up. */
    WARM_US = 20000,
    DEFAULT_TIMEOUT_SECONDS = 600,
};

struct candidate {
    const json_t *request;
    json_t *result;
    struct call *call;
    struct baseline *baseline; /* instead of a call */
    struct inspection inspection;
    bool failed, wrong;
    double single_us; /* 0 until it is warm */
    size_t calls;     /* in one sample */
    int64_t samples_left;
};

struct measurement {
    struct session *session;
    const struct manifest *manifest;
    struct cell *cell;
    const struct policy *policy;
    double timeout, fastest_us;
    bool backwards; /* the order of the current step */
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
        candidate->baseline = baseline_new(measurement->cell, measurement->policy, session->device,
                                           session->target.backend, fault);
        return candidate->baseline != NULL;
    }
    candidate->inspection.call = candidate->call = load_call(measurement, config, candidate, fault);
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

static struct inspection inspection_of(const struct measurement *measurement,
                                       const struct call *call) {
    return (struct inspection){call, measurement->cell, measurement->session->queue,
                               measurement->timeout};
}

static bool adopt_default(struct measurement *measurement, struct candidate *candidate,
                          struct fault *fault) {
    struct error error;
    json_t *config =
        manifest_default(measurement->manifest, measurement->session->target.backend, &error);
    if (!config)
        return fault_set(fault, TRIAL_UNSUPPORTED, "%s", error.message);
    struct call *call = load_call(measurement, config, candidate, fault);
    struct inspection inspection = inspection_of(measurement, call);
    bool ok = call && inspection_adopt(&inspection, fault);
    call_free(call);
    json_decref(config);
    return ok;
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

/* The innocent are never blamed: the next candidate finds the inputs as they were made. */
static bool conclude_check(struct measurement *measurement, struct candidate *candidate,
                           size_t copies, struct fault *fault) {
    if (!inspection_audit(&candidate->inspection, copies, fault))
        return false;
    json_t *report = inspection_report(&candidate->inspection);
    json_object_set_new(candidate->result, "check", report);
    struct error why;
    candidate->wrong = !trial_check_within(report, measurement->manifest->kernel->tolerance, &why);
    if (candidate->wrong)
        candidate->samples_left = 0;
    return true;
}

static bool check_baseline(struct measurement *measurement, struct candidate *candidate,
                           struct fault *fault) {
    struct comparison comparison = {0};
    double microseconds;
    if (!baseline_time(candidate->baseline, 1, &microseconds, fault) ||
        !baseline_compare(candidate->baseline, measurement->cell, &comparison, fault))
        return false;
    inspection_add(&candidate->inspection, FILL_NAN, &comparison);
    return true;
}

static bool check(struct measurement *measurement, struct candidate *candidate,
                  struct fault *fault) {
    struct inspection *inspection = &candidate->inspection;
    if (!wants_check(candidate))
        return true;
    if (!(candidate->baseline ? check_baseline(measurement, candidate, fault)
                              : inspection_run(inspection, FILL_TIMED, fault)) ||
        !conclude_check(measurement, candidate, 1, fault))
        return false;
    /* Atomics, a race or a stale output: more launches tell which. */
    return !inspection->varies || cell_is_damaged(&inspection->damage) ||
           (inspection_run(inspection, (size_t)measurement->policy->extra_launches, fault) &&
            conclude_check(measurement, candidate, 1, fault));
}

static bool is_rechecked(const struct candidate *candidate) {
    return candidate->call && wants_check(candidate) && !candidate->wrong;
}

static bool check_again(struct measurement *measurement, struct candidate *candidate,
                        struct fault *fault) {
    if (!is_rechecked(candidate))
        return true;
    size_t count =
        policy_repeats(measurement->policy, candidate->single_us ? candidate->single_us : INFINITY,
                       text_equal(measurement->session->target.backend, "cpu"));
    return inspection_run_again(&candidate->inspection, fault) &&
           inspection_run(&candidate->inspection, count - 1, fault) &&
           conclude_check(measurement, candidate, 1, fault);
}

/* Repeats its timed launches, to see whether they are the ones that did some damage. */
static bool find_culprit(struct measurement *measurement, struct candidate *candidate,
                         struct fault *fault) {
    double microseconds;
    if (!candidate->call || !candidate->single_us)
        return true;
    bool ok = true;
    size_t samples = json_array_size(json_object_get(candidate->result, "samples_us"));
    for (size_t i = 0; ok && i <= samples; i++)
        ok = time_calls(measurement, candidate, MAX(candidate->calls, 1), &microseconds, fault);
    if (is_rechecked(candidate))
        return ok && conclude_check(measurement, candidate, SIZE_MAX, fault);
    return ok && inspection_audit(&candidate->inspection, SIZE_MAX, fault);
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
    candidate->single_us = fmax(microseconds, DBL_MIN);
    measurement->fastest_us = fmin(measurement->fastest_us, microseconds);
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
    candidate->calls = MIN(policy_burst(measurement->policy, candidate->single_us,
                                        measurement->fastest_us, measurement->cell->turns),
                           MAX_CALLS);
    if (!time_calls(measurement, candidate, candidate->calls, &microseconds, fault))
        return false;
    add_sample(candidate, microseconds);
    return true;
}

/* What a caller sees: the host's clock, launches included. */
static bool sample_eagerly(struct measurement *measurement, struct candidate *candidate,
                           struct fault *fault) {
    if (!json_get_bool(candidate->request, "eager") || !candidate->call || !candidate->calls ||
        candidate->wrong)
        return true;
    struct backend_queue *queue = measurement->session->queue;
    json_t *samples = json_array();
    json_object_set_new(candidate->result, "eager_us", samples);
    for (size_t i = 0; i < (size_t)measurement->policy->eager_samples; i++) {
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
    for (size_t place = 0; place < measurement->count; place++) {
        size_t i = measurement->backwards ? measurement->count - 1 - place : place;
        struct candidate *candidate = &measurement->candidates[i];
        if (candidate->failed)
            continue;
        /* A driver may compile as it loads, and oneDNN does. */
        if (run == load)
            session_send(measurement->session,
                         json_pack("{s:i, s:b}", "running", (int)i, "building", true));
        else if (measurement->running != candidate)
            session_send(measurement->session, json_pack("{s:i}", "running", (int)i));
        measurement->running = run == load ? NULL : candidate;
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

static bool audit(struct measurement *measurement, size_t copies, bool *damaged,
                  struct fault *fault) {
    double start = clock_now();
    struct cell_damage damage = {0};
    bool ok = cell_audit(measurement->cell, measurement->session->queue, copies, &damage, fault);
    *damaged = cell_is_damaged(&damage);
    account(measurement, "check", start);
    return ok;
}

static bool time_rounds(struct measurement *measurement, struct fault *fault) {
    bool ok = for_each(measurement, warm_up, "timing", fault);
    while (ok && samples_wanted(measurement)) {
        ok = for_each(measurement, sample, "timing", fault);
        /* So that a drifting clock favours no place in the round. */
        measurement->backwards = measurement->policy->alternate_rounds && !measurement->backwards;
    }
    measurement->backwards = false;
    return ok;
}

static bool run_steps(struct measurement *measurement, struct fault *fault) {
    bool checking = false, damaged = false;
    for (size_t i = 0; i < measurement->count; i++)
        checking |= wants_check(&measurement->candidates[i]);
    bool thorough = checking && measurement->policy->most_repeats > 0;
    /* What unchecked trials have done is nobody's fault here. */
    bool ok = for_each(measurement, load, "load", fault) &&
              (!checking || audit(measurement, thorough ? SIZE_MAX : 1, &damaged, fault)) &&
              for_each(measurement, prepare_reference, "reference", fault) &&
              for_each(measurement, check, "check", fault) && time_rounds(measurement, fault);
    if (ok && thorough)
        ok = audit(measurement, SIZE_MAX, &damaged, fault) &&
             (!damaged || for_each(measurement, find_culprit, "check", fault)) &&
             for_each(measurement, check_again, "check", fault);
    return ok && for_each(measurement, sample_eagerly, "timing", fault);
}

bool request_measure(struct session *session, const struct manifest *manifest,
                     const json_t *request, json_t *answer, struct fault *fault) {
    double start = clock_now();
    session_trim(session);
    if (!policy_read(request, &session->cells.policy, fault))
        return false;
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
        .policy = &session->cells.policy,
        .fastest_us = INFINITY,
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
        candidate->inspection = inspection_of(&measurement, NULL);
        candidate->result = json_pack("{s:s, s:[]}", "status", "ok", "samples_us");
        int64_t samples = json_get_int(candidate->request, "samples", 0);
        candidate->samples_left = samples < MAX_SAMPLES ? samples : MAX_SAMPLES;
        json_array_append_new(results, candidate->result);
    }
    bool ok = run_steps(&measurement, fault);
    for (size_t i = 0; i < measurement.count; i++) {
        inspection_free(&measurement.candidates[i].inspection);
        call_free(measurement.candidates[i].call);
        baseline_free(measurement.candidates[i].baseline);
    }
    free(measurement.candidates);
    return ok;
}
