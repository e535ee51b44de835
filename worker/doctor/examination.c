#include "worker/doctor/examination.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "common/base/stats.h"
#include "common/base/text.h"
#include "worker/device/describe.h"
#include "worker/doctor/finding.h"
#include "worker/doctor/smoke_test.h"
#include "worker/slot/card_lock.h"
#include "worker/task/jobs.h"

#include <math.h>
#include <stdlib.h>

static const double LOCK_SECONDS = 15;
/* Winners differ by a few percent, so finals need many more samples above this. */
static const double NOISY = 0.03;
/* What launching and waiting may add to a time on the host's clock. */
static const double LAUNCH_MICROSECONDS = 1000;

#define REPORT_IT "report it with the file from `tunefleet doctor --report FILE`"

static const char *remedy(const struct smoke_test *test, enum runner_kind kind,
                          const struct device *device) {
    if (test->status == TRIAL_HANG || test->status == TRIAL_DEVICE_LOST)
        return "look for resets in `sudo dmesg`, reset the card or reboot, and update its "
               "driver and firmware";
    if (test->status == TRIAL_OUT_OF_MEMORY)
        return "stop the other processes on this card";
    if (test->status == TRIAL_WRONG)
        return "do not tune on this card; update its driver, and if that does not help, " REPORT_IT;
    if (kind == RUNNER_TRITON && test->step == SMOKE_PLAN)
        return "give --vllm a complete vLLM; if this one is, " REPORT_IT;
    if (kind == RUNNER_TRITON && text_equal(device->backend, "xpu"))
        return "run with vLLM's Python, in the shell from which you start vLLM (after oneAPI's "
               "setvars.sh, if it needs that); Triton also needs g++ and libze-dev";
    if (kind == RUNNER_TRITON)
        return "give --python an interpreter whose torch and Triton serve on this card, and run "
               "in the shell from which you start vLLM";
    if (text_equal(device->backend, "xpu"))
        return "install intel-ocloc, libigc2, libigdfcl2 and libze-intel-gpu1 of one release";
    return text_equal(device->backend, "cpu") ? "install pocl-opencl-icd"
                                              : "install the OpenCL part of this card's driver";
}

static bool median_of(const json_t *candidate, const char *key, double *median, double *noise) {
    const json_t *list = json_object_get(candidate, key);
    size_t count = json_array_size(list);
    if (!count)
        return false;
    double *samples = xcalloc(count, sizeof *samples);
    for (size_t i = 0; i < count; i++)
        samples[i] = json_number_value(json_array_get(list, i));
    *median = stats_median(samples, count);
    for (size_t i = 0; i < count; i++)
        samples[i] = fabs(samples[i] / *median - 1);
    *noise = stats_median(samples, count);
    free(samples);
    return *median > 0;
}

static void judge_timer(const char *check, const struct smoke_test *test, json_t *findings) {
    const json_t *tried = json_array_get(test->candidates, 0);
    const char *method = json_get_string(test->survey, "timing", "unknown");
    double time, noise, host_time, host_noise;
    if (!median_of(tried, "samples_us", &time, &noise)) {
        finding_fix(finding_add(findings, check, VERDICT_FAILED, "%s gave no time", method),
                    REPORT_IT);
        return;
    }
    bool compared = median_of(tried, "eager_us", &host_time, &host_noise);
    bool disagree =
        compared && (time > 2 * host_time || host_time > 4 * time + LAUNCH_MICROSECONDS);
    json_t *finding =
        finding_add(findings, check, disagree || noise > NOISY ? VERDICT_WARNING : VERDICT_OK,
                    "%.1f us by %s, noise %.2f%%", time, method, 100 * noise);
    if (disagree)
        finding_fix(finding, "the host's clock saw %.1f us; if the host is idle, " REPORT_IT,
                    host_time);
    else if (noise > NOISY)
        finding_fix(finding, "stop other work on this device, and check its cooling");
    json_object_update_new(finding, json_pack("{s:f, s:f, s:o?}", "time_us", time, "noise", noise,
                                              "eager_us", compared ? json_real(host_time) : NULL));
}

static void judge_vendor(const char *check, const json_t *vendor, json_t *findings) {
    const char *status = json_get_string(vendor, "status", "");
    double time, noise;
    struct error why;
    error_set(&why, ERROR_FAILED, "%s", json_get_string(vendor, "message", "it gave no time"));
    if (text_equal(status, "ok") && trial_check_passes(json_object_get(vendor, "check"), &why) &&
        median_of(vendor, "samples_us", &time, &noise))
        finding_add(findings, check, VERDICT_OK, "the vendor's library is right, and takes %.1f us",
                    time);
    else if (text_equal(status, "unsupported"))
        finding_add(findings, check, VERDICT_ABSENT, "%s", why.message);
    else
        finding_fix(finding_add(findings, check, VERDICT_WARNING, "%s", why.message),
                    "tuning works without this baseline; " REPORT_IT);
}

static void judge_assumptions(const json_t *answer, json_t *findings) {
    static const char fix[] =
        "native kernels will use their portable path, which is far slower; " REPORT_IT;
    if (json_object_get(answer, "message")) {
        json_t *finding = finding_add(findings, "xmx", VERDICT_WARNING, "%s",
                                      json_get_string(answer, "message", ""));
        json_object_set_new(finding, "claim", json_string("the matrix built-ins compile and run"));
        finding_fix(finding, "%s", fix);
    }
    size_t i;
    const json_t *assumption;
    json_array_foreach (json_object_get(answer, "assumptions"), i, assumption) {
        bool held = json_get_bool(assumption, "held");
        json_t *finding = finding_add(findings, json_get_string(assumption, "name", ""),
                                      held ? VERDICT_OK : VERDICT_WARNING, "%s",
                                      json_get_string(assumption, held ? "claim" : "message", ""));
        json_object_set(finding, "claim", json_object_get(assumption, "claim"));
        if (!held)
            finding_fix(finding, "%s", fix);
    }
}

static const struct {
    const char *check, *timer, *vendor;
} names[RUNNER_KINDS] = {
    [RUNNER_NATIVE] = {"native", "native-timer", "native-baseline"},
    [RUNNER_TRITON] = {"triton", "triton-timer", "triton-baseline"},
};

static const char *const failures[] = {
    [SMOKE_START] = "cannot start",     [SMOKE_PLAN] = "cannot load the kernel",
    [SMOKE_COMPILE] = "cannot compile", [SMOKE_LAUNCH] = "cannot run a kernel",
    [SMOKE_VALIDATE] = "wrong result",
};

/* `if_refused` is the verdict on a runner whose software is not installed. */
static bool examine_runner(const struct examination *examination, enum runner_kind kind,
                           const char *kernel, enum verdict if_refused) {
    json_t *findings = examination->findings, *finding;
    struct smoke_test test;
    smoke_test_run(&test, examination->settings, kind, kernel, examination->device);
    bool passed = test.step == SMOKE_DONE;
    if (!passed) {
        bool refused = test.step == SMOKE_START && test.status == TRIAL_UNSUPPORTED;
        finding = finding_add(findings, names[kind].check, refused ? if_refused : VERDICT_FAILED,
                              "%s: %s", failures[test.step], test.why.message);
        finding_fix(finding, "%s", remedy(&test, kind, examination->device));
    } else if (!kernel) {
        finding = finding_add(findings, names[kind].check, VERDICT_OK,
                              "torch computes on this card; without vLLM no kernel was tried");
    } else {
        const json_t *check = json_object_get(json_array_get(test.candidates, 0), "check");
        finding =
            finding_add(findings, names[kind].check, VERDICT_OK,
                        "%s compiled in %.1f s, ran, and is right (relative error %.1e)", kernel,
                        test.compile_seconds, json_get_real(check, "relative_l2", NAN));
        judge_timer(names[kind].timer, &test, findings);
        judge_vendor(names[kind].vendor, json_array_get(test.candidates, 1), findings);
    }
    json_object_update_new(finding, json_pack("{s:O?, s:O?}", "cell", test.cell, "toolchain",
                                              json_object_get(test.survey, "toolchain")));
    judge_assumptions(test.assumptions, findings);
    smoke_test_free(&test);
    return passed;
}

static void add_reading(struct text *text, const char *name, double value, const char *unit) {
    if (isfinite(value))
        text_printf(text, "%s %.0f%s, ", name, value, unit);
    else
        text_printf(text, "%s unknown, ", name);
}

static void examine_health(const struct examination *examination) {
    struct health health = health_read(examination->monitor);
    struct text text = {0};
    add_reading(&text, "clock", health.clock_mhz, " MHz");
    add_reading(&text, "temperature", health.temperature_c, " C");
    add_reading(&text, "power", health.power_w, " W");
    add_reading(&text, "other processes",
                health.other_processes < 0 ? NAN : (double)health.other_processes, "");
    const char *fix = NULL;
    if (health.lost)
        fix = "the driver reports the card as lost: reset it or reboot";
    else if (health.other_processes > 0)
        fix = "stop the other processes on this card, or leave it out with --devices";
    else if (health.throttled > 0)
        fix = "check the card's cooling and power supply";
    else if (text_equal(examination->device->backend, "xpu") &&
             (health.other_processes < 0 || isnan(health.temperature_c)))
        fix = "tuning works without the unknown readings; for all of them, use a current libze1 "
              "and run as root or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";
    enum verdict verdict = health.lost ? VERDICT_FAILED : fix ? VERDICT_WARNING : VERDICT_OK;
    json_t *finding = finding_add(examination->findings, "health", verdict, "%sthrottling %s",
                                  text.data, health.throttle[0] ? health.throttle : "unknown");
    if (fix)
        finding_fix(finding, "%s", fix);
    json_object_set_new(finding, "health", health_describe(&health));
    text_free(&text);
}

static void examine_runners(const struct examination *examination) {
    struct tools tools = examination->tools;
    bool is_gpu = !text_equal(examination->device->backend, "cpu");
    bool usable = examine_runner(examination, RUNNER_NATIVE, "native-fp8-gemm", VERDICT_WARNING);
    if (tools.triton && jobs_suit_card(RUNNER_TRITON, examination->device, &(struct error){0}))
        usable |= examine_runner(examination, RUNNER_TRITON, tools.vllm ? "vllm-fp8-gemm" : NULL,
                                 tools.vllm ? VERDICT_FAILED : VERDICT_WARNING);
    if (!is_gpu)
        return;
    if (!usable && !findings_count(examination->findings, VERDICT_FAILED))
        finding_fix(finding_add(examination->findings, "runners", VERDICT_FAILED,
                                "no runner can use this card"),
                    "make one of them start, as said above");
    examine_health(examination);
}

static bool wait_for_card(struct card_lock *lock) {
    card_lock_want(lock, true);
    for (double start = clock_now(); !card_lock_take(lock); clock_sleep(0.05))
        if (clock_now() - start > LOCK_SECONDS || stop_signals_seen())
            return false;
    return true;
}

void examination_run(const struct examination *examination) {
    struct error why;
    struct card_lock *lock = card_lock_open(examination->device, &why);
    if (!lock)
        finding_fix(finding_add(examination->findings, "lock", VERDICT_FAILED, "%s", why.message),
                    "set TUNEFLEET_LOCK_DIR to a folder that every worker of this host can write");
    else if (!wait_for_card(lock))
        finding_fix(finding_add(examination->findings, "lock", VERDICT_WARNING,
                                "not checked: another tunefleet process is timing on it"),
                    "drain that worker, or run this again when it is idle");
    else
        examine_runners(examination);
    card_lock_close(lock);
}
