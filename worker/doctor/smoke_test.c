#include "worker/doctor/smoke_test.h"

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "common/kernel/kernel.h"

#include <stdlib.h>

enum {
    SAMPLES = 25,
    POLL_MILLISECONDS = 100,
    GPU_TRIAL_SECONDS = 60,
};

struct stage {
    struct smoke_test *result;
    const struct runner_settings *settings;
    const struct device *device;
    struct runner *measurer, *compiler;
    struct kernel *kernel;
    json_t *config;
    json_t *binaries; /* {key: folder} */
};

static bool fail(struct stage *stage, enum trial_status status, const char *message) {
    stage->result->status = status;
    return error_set(&stage->result->why, ERROR_FAILED, "%s", message);
}

static bool succeeded(struct stage *stage, const json_t *answer) {
    enum trial_status status;
    if (!trial_status_parse(json_get_string(answer, "status", ""), &status))
        status = TRIAL_CRASH;
    return status == TRIAL_OK ||
           fail(stage, status, json_get_string(answer, "message", "the runner gave no reason"));
}

static bool is_slow(const struct device *device) {
    return device->simulated || text_equal(device->backend, "cpu");
}

static void await_output(const struct runner *runner) {
    struct pollfd watches[RUNNER_WATCHES];
    runner_watch(runner, watches);
    poll(watches, RUNNER_WATCHES, POLL_MILLISECONDS);
}

/* Takes over `request`. Gives a new reference to a successful answer, else NULL. */
static json_t *ask(struct stage *stage, struct runner *runner, const char *op, json_t *request) {
    json_object_set_new(request, "op", json_string(op));
    if (stage->kernel)
        json_object_set_new(request, "kernel", json_text(stage->kernel->folder));
    double seconds = stage->settings->start_seconds;
    runner_send(runner, request, seconds, is_slow(stage->device) ? seconds : GPU_TRIAL_SECONDS);
    json_t *answer = NULL;
    enum runner_event event;
    while ((event = runner_advance(runner, &answer, &stage->result->why)) == RUNNER_QUIET) {
        if (stop_signals_seen()) {
            fail(stage, TRIAL_SKIPPED, "interrupted");
            return NULL;
        }
        await_output(runner);
    }
    if (!answer)
        stage->result->status = event == RUNNER_TIMED_OUT ? TRIAL_HANG : TRIAL_CRASH;
    if (answer && succeeded(stage, answer))
        return answer;
    json_decref(answer);
    return NULL;
}

static bool pass_selftest(struct stage *stage) {
    json_t *answer = ask(stage, stage->measurer, "selftest", json_object());
    bool passed = answer != NULL;
    if (runner_is_open(stage->measurer))
        stage->result->step = SMOKE_LAUNCH;
    json_decref(answer);
    return passed;
}

/* On a GPU, long enough that the host's clock can confirm the card's. */
static bool choose_cell(struct stage *stage) {
    bool slow = is_slow(stage->device);
    json_t *fields = json_pack("{s:i, s:i}", "N", slow ? 256 : 4096, "K", slow ? 512 : 4096);
    json_t *problem = kernel_problem(stage->kernel, fields, &stage->result->why);
    json_decref(fields);
    if (problem)
        stage->result->cell = json_pack("{s:o, s:i}", "problem", problem, "batch", slow ? 16 : 256);
    return problem != NULL;
}

static bool survey(struct stage *stage) {
    struct smoke_test *result = stage->result;
    result->step = SMOKE_PLAN;
    result->survey =
        ask(stage, stage->measurer, "survey", json_pack("{s:[O]}", "cells", result->cell));
    if (!result->survey)
        return false;
    const json_t *plan = json_array_get(json_object_get(result->survey, "plans"), 0);
    stage->config = json_incref(json_object_get(plan, "default"));
    if (stage->config)
        return true;
    struct kernel_rules *rules =
        kernel_rules_new(stage->kernel, stage->device->backend, NULL, &result->why);
    if (rules && !(stage->config = json_deep_copy(kernel_rules_default(rules))))
        fail(stage, TRIAL_UNSUPPORTED, "the kernel has no default config");
    kernel_rules_free(rules);
    /* The matrix engines have checks of their own, and the card is of use without them. */
    if (json_object_get(stage->config, "XMX"))
        json_object_set_new(stage->config, "XMX", json_integer(0));
    return stage->config != NULL;
}

static bool compile(struct stage *stage, const char *key, json_t *recipe) {
    char *folder = xasprintf("%s/binary-XXXXXX", stage->settings->cache);
    double start = clock_now();
    json_t *answer = NULL;
    stage->result->step = SMOKE_COMPILE;
    if (mkdtemp(folder))
        answer = ask(stage, stage->compiler, "compile",
                     json_pack("{s:O, s:o}", "recipe", recipe, "folder", json_text(folder)));
    else
        error_errno(&stage->result->why, ERROR_FAILED, "cannot create %s", folder);
    bool built = answer != NULL;
    stage->result->compile_seconds = clock_now() - start;
    json_object_set_new(stage->binaries, key, json_text(folder));
    json_decref(answer);
    free(folder);
    return built;
}

static bool build(struct stage *stage, bool final) {
    stage->result->step = SMOKE_PLAN;
    json_t *trial = json_copy(stage->result->cell);
    json_object_set(trial, "config", stage->config);
    json_t *plan = ask(stage, stage->measurer, "plan",
                       json_pack("{s:b, s:[o]}", "final", final, "trials", trial));
    bool ok = plan && succeeded(stage, json_array_get(json_object_get(plan, "trials"), 0));
    const char *key;
    json_t *recipe;
    json_object_foreach (json_object_get(plan, "recipes"), key, recipe) {
        ok = ok && (json_object_get(stage->binaries, key) || compile(stage, key, recipe));
    }
    json_decref(plan);
    return ok;
}

static json_t *candidate(const struct stage *stage, json_t *config, bool final) {
    return json_pack("{s:O?, s:o, s:i, s:b, s:b}", "config", config, "binaries",
                     config ? json_copy(stage->binaries) : json_object(), "samples",
                     final ? SAMPLES : 1, "check", true, "eager", final);
}

static bool measure(struct stage *stage, bool final) {
    struct smoke_test *result = stage->result;
    result->step = SMOKE_LAUNCH;
    json_t *request = json_pack("{s:i, s:b, s:[o]}", "seed", 1, "final", final, "candidates",
                                candidate(stage, stage->config, final));
    json_object_update(request, result->cell);
    if (final)
        json_array_append_new(json_object_get(request, "candidates"), candidate(stage, NULL, true));
    json_t *answer = ask(stage, stage->measurer, "measure", request);
    if (!answer)
        return false;
    json_decref(result->candidates);
    result->candidates = json_incref(json_object_get(answer, "candidates"));
    json_decref(answer);
    const json_t *tried = json_array_get(result->candidates, 0);
    if (!succeeded(stage, tried))
        return false;
    result->step = SMOKE_VALIDATE;
    result->status = TRIAL_WRONG;
    return trial_check_passes(json_object_get(tried, "check"), &result->why);
}

/* Exploring and finals may build a config in different ways, and both have to work. */
static bool run_kernel(struct stage *stage) {
    return choose_cell(stage) && survey(stage) && build(stage, false) && measure(stage, false) &&
           build(stage, true) && measure(stage, true);
}

/* Its failure is a finding of its own. */
static void test_assumptions(struct stage *stage) {
    struct smoke_test *test = stage->result, apart = {0};
    stage->result = &apart;
    test->assumptions = ask(stage, stage->measurer, "assumptions", json_object());
    if (!test->assumptions)
        test->assumptions = json_pack("{s:o}", "message", json_text(apart.why.message));
    stage->result = test;
}

void smoke_test_run(struct smoke_test *test, const struct runner_settings *settings,
                    enum runner_kind kind, const char *kernel, const struct device *device) {
    *test = (struct smoke_test){.status = TRIAL_CRASH};
    struct error *why = &test->why;
    struct stage stage = {test, settings, device, .binaries = json_object()};
    bool ok = (stage.measurer = runner_start(settings, kind, RUNNER_MEASURE, device, why));
    if (ok && kernel)
        ok = (stage.kernel = kernel_open(kernel, why)) &&
             (stage.compiler = runner_start(settings, kind, RUNNER_COMPILE, device, why));
    if (ok && pass_selftest(&stage) && (!kernel || run_kernel(&stage))) {
        test->step = SMOKE_DONE;
        test->status = TRIAL_OK;
    }
    if (kind == RUNNER_NATIVE && text_equal(device->backend, "xpu") && !device->simulated &&
        test->step >= SMOKE_LAUNCH && (test->status == TRIAL_OK || test->status == TRIAL_WRONG))
        test_assumptions(&stage);
    runner_stop(stage.measurer);
    runner_stop(stage.compiler);
    kernel_free(stage.kernel);
    json_decref(stage.config);
    json_decref(stage.binaries);
}

void smoke_test_free(struct smoke_test *test) {
    json_decref(test->survey);
    json_decref(test->candidates);
    json_decref(test->assumptions);
    json_decref(test->cell);
}

bool smoke_test_compiler(const struct runner_settings *settings, const struct device *device,
                         struct error *why) {
    struct runner *runner = runner_start(settings, RUNNER_NATIVE, RUNNER_COMPILE, device, why);
    json_t *refusal = NULL;
    while (runner && runner_advance(runner, &refusal, why) == RUNNER_QUIET &&
           !runner_is_open(runner))
        await_output(runner);
    bool ok =
        runner && runner_is_open(runner) &&
        (!runner_warning(runner) || error_set(why, ERROR_FAILED, "%s", runner_warning(runner)));
    json_decref(refusal);
    runner_stop(runner);
    return ok;
}
