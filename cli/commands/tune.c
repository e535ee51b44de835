#include "cli/campaign/announcement.h"
#include "cli/campaign/campaign.h"
#include "cli/campaign/outcome.h"
#include "cli/campaign/space_flag.h"
#include "cli/command.h"
#include "cli/export/exporting.h"
#include "cli/prove/proving.h"
#include "cli/scope.h"
#include "cli/targets/targets.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "engine/vllm/backends.h"
#include "engine/vllm/install.h"
#include "worker/doctor/drivers.h"

#include <stdlib.h>

static const double CHECK_SECONDS = 60;

static const struct option_spec tune_options[] = {
    {"space", OPTION_TEXT, "NAME=V,V",
     "search these values of a parameter; or a JSON file of such lists", .repeats = true},
    {"retune", OPTION_FLAG, NULL, "search again where this work was done before"},
    {"prove", OPTION_FLAG, NULL, "afterwards compare real servers here, as `prove` does"},
    {0},
};

/* Leaves `backend` empty for a cluster, whose cards are not known here. */
static bool find_backend(const struct options *options, char backend[8], struct error *error) {
    if (options_given(options, "coordinator"))
        return true;
    struct device *devices = NULL;
    size_t count = 0;
    g_autofree char *selection = NULL;
    /* If no card is of the --device model, the coordinator refuses, and names the cards. */
    if (!scope_local_cards(options, &selection, &(struct error){0}))
        selection = g_strdup(options_text(options, "devices"));
    bool ok = devices_discover(selection, &devices, &count, error) &&
              drivers_accept_cards(selection, devices, count, error);
    if (ok && count)
        snprintf(backend, 8, "%s", devices[0].backend);
    free(devices);
    return ok;
}

static bool check_vllm(const struct options *options, struct error *error) {
    const char *path = options_text(options, "vllm");
    struct vllm_install install = {0};
    bool ok = !path || vllm_locate(path, NULL, &install, error);
    vllm_install_free(&install);
    return ok;
}

/* Only the native runner understands the launches and arguments of a manifest. */
static bool check_native(const struct kernel *kernel, const json_t *target, struct error *error) {
    if (kernel->built_in || !text_equal(kernel->runner, "native"))
        return true;
    const json_t *first = json_array_get(json_object_get(target, "problems"), 0);
    json_t *cell = json_pack("{sO sO}", "problem", json_object_get(first, "problem"), "batch",
                             json_array_get(json_object_get(first, "batches"), 0));
    char *runner = paths_helper("tunefleet-native"), *text = json_compact(cell), *output = NULL;
    const char *argv[] = {runner, "check", kernel->folder, text, NULL};
    bool ok = process_run(&(struct process_options){.argv = argv}, CHECK_SECONDS, &output, error);
    if (!ok)
        error->kind = ERROR_INPUT;
    free(output);
    free(text);
    free(runner);
    json_decref(cell);
    return ok;
}

static json_t *describe_job(const json_t *target, const json_t *lists, const char *backend,
                            json_t *unused, struct error *error) {
    struct kernel *kernel = kernel_open(json_get_string(target, "source", ""), error);
    json_t *space = kernel && check_native(kernel, target, error)
                        ? space_flag_select(lists, kernel, backend, unused, error)
                        : NULL;
    if (space &&
        !space_flag_check(space, kernel, backend, json_object_get(target, "problems"), error)) {
        json_decref(space);
        space = NULL;
    }
    json_t *job = space ? json_pack("{ss sb sO so sO}", "kernel", kernel->name, "built_in",
                                    kernel->built_in, "files", kernel->files, "space", space,
                                    "problems", json_object_get(target, "problems"))
                        : NULL;
    kernel_free(kernel);
    return job;
}

static json_t *describe_jobs(const struct options *options, const json_t *targets,
                             const char *backend, struct error *error) {
    json_t *lists = space_flag_read(options, error), *unused = json_copy(lists);
    json_t *jobs = json_array(), *target;
    bool ok = lists;
    size_t index;
    json_array_foreach (json_object_get(targets, "jobs"), index, target)
        ok = ok &&
             json_array_append_new(jobs, describe_job(target, lists, backend, unused, error)) == 0;
    if (ok && json_object_size(unused))
        ok = error_set(error, ERROR_INPUT, "--space: no kernel of this campaign has a parameter %s",
                       json_object_iter_key(json_object_iter(unused)));
    json_decref(unused);
    json_decref(lists);
    if (ok)
        return jobs;
    json_decref(jobs);
    return NULL;
}

static bool check_prove(const struct options *options, struct error *error) {
    if (options_given(options, "prove") && options_given(options, "detach"))
        return error_set(error, ERROR_INPUT,
                         "--prove needs the result, which --detach does not "
                         "wait for; run `tunefleet prove` afterwards");
    if (options_given(options, "prove"))
        return prove_check(options, error);
    for (const struct option_spec *spec = prove_options; spec->name; spec++)
        if (options_given(options, spec->name))
            return error_set(error, ERROR_INPUT, "--%s needs --prove", spec->name);
    return true;
}

static bool prove(const struct campaign_run *campaign, const json_t *targets, int64_t release,
                  struct error *error) {
    struct selection selection;
    json_t *document = NULL;
    bool ok = selection_of_channel(&selection, campaign->session, release, targets, error) &&
              prove_selection(campaign->session, campaign->options, &selection, &document, error);
    json_object_set_new(campaign->status, "proof", document ? document : json_null());
    selection_free(&selection);
    return ok;
}

static bool report(const struct campaign_run *campaign, const json_t *targets,
                   struct error *error) {
    bool as_json = options_given(campaign->options, "json");
    if (!as_json)
        outcome_print(campaign->status, campaign->options, clock_now() - campaign->started_at);
    int64_t release = json_get_int(campaign->status, "release", 0);
    json_t *summary = NULL;
    bool exported = !release || export_release(campaign->session, campaign->options, targets,
                                               release, &summary, error);
    bool proved = !options_given(campaign->options, "prove") ||
                  (exported && campaign_check_complete(campaign->status, error) &&
                   prove(campaign, targets, release, error));
    if (as_json) {
        json_object_set(campaign->status, "export", summary ? summary : json_null());
        json_object_set(campaign->status, "verdict", json_object_get(summary, "verdict"));
        json_object_set_new(campaign->status, "seconds",
                            json_real(clock_now() - campaign->started_at));
        json_print(campaign->status);
    }
    json_decref(summary);
    if (!exported && !text_equal(json_get_string(campaign->status, "state", ""), "done") &&
        error->message[0])
        log_warning("%s", error->message);
    return campaign_check_complete(campaign->status, error) && exported && proved;
}

static bool run(const struct options *options, struct error *error) {
    if (!targets_given(options) && !options_given(options, "kernel"))
        return error_set(error, ERROR_INPUT,
                         "say what to tune, with --model, --shape, --moe-shape or --from-log; for "
                         "example: tunefleet tune --model qwen3-8b-fp8 --out configs");
    struct campaign_run campaign;
    char found[8] = "";
    if (!check_vllm(options, error) || !check_prove(options, error) ||
        !campaign_begin(&campaign, options, error))
        return false;
    if (!find_backend(options, found, error)) {
        campaign_end(&campaign);
        return false;
    }
    const char *backend = *found ? found : NULL;
    json_t *targets = targets_resolve(options, text_equal(backend, "cpu") ? NULL : backend, error);
    json_t *jobs = targets ? describe_jobs(options, targets, backend, error) : NULL;
    bool ok = jobs && export_check(options, error);
    if (ok) {
        announcement_log(targets);
        const char *const *words = options_passed_on(options);
        json_t *request = json_pack(
            "{sO* so ss so sb sO sO}", "traffic", json_object_get(targets, "traffic"),
            "serve_flags", backend_kernel_flags(words, g_strv_length((char **)words)), "mode",
            "tune", "name", announcement_name(targets), "retune", options_given(options, "retune"),
            "models", json_object_get(targets, "models"), "jobs", jobs);
        ok = campaign_execute(&campaign, request, error) &&
             (!campaign.status || report(&campaign, targets, error));
        json_decref(request);
    }
    json_decref(jobs);
    json_decref(targets);
    campaign_end(&campaign);
    return ok;
}

const struct command command_tune = {
    .name = "tune",
    .section = SECTION_START,
    .place = 1,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "find a model's fastest kernel configs, and say whether they beat a stock server",
    .arguments = "[-- VLLM_SERVE_FLAGS]",
    .passes_on = true,
    .example = "tune --model deepseek-v3 --tp 16 --out configs",
    .tables = {target_options, export_options, campaign_options, tune_options, outcome_options,
               prove_options},
    .run = run,
};
