#include "cli/export/selection.h"

#include "cli/targets/targets.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "coordinator/release/view.h"
#include "engine/vllm/device.h"

#include <stdlib.h>

const struct option_spec release_options[] = {
    {"release", OPTION_INT, "N", "this release instead of the current one", .min = 1,
     .max = INT32_MAX},
    {0},
};

bool problem_contains(const json_t *whole, const json_t *part) {
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)part, key, value)
        if (!json_equal(value, json_object_get(whole, key)))
            return false;
    return true;
}

size_t selection_count(const json_t *gaps) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(gaps); i++)
        count += json_array_size(json_object_get(json_array_get(gaps, i), "batches"));
    return count;
}

/* `subject` has "kernel", "problem" and "shape". */
static void add_gap(json_t *gaps, const json_t *subject, json_t *batch, const char *reason) {
    json_t *gap = json_array_get(gaps, json_array_size(gaps) - 1);
    if (!gap || !json_agree(gap, subject, "kernel") || !json_agree(gap, subject, "problem") ||
        !text_equal(json_get_string(gap, "reason", NULL), reason)) {
        gap = json_pack("{sO sO sO s[] so}", "kernel", json_object_get(subject, "kernel"),
                        "problem", json_object_get(subject, "problem"), "shape",
                        json_object_get(subject, "shape"), "batches", "reason", json_text(reason));
        json_array_append_new(gaps, gap);
    }
    json_array_append(json_object_get(gap, "batches"), batch);
}

/* Returns whether the file holds it. */
static bool judge_cell(struct selection *selection, const json_t *file, const json_t *entry,
                       json_t *batch) {
    const char *stale = json_get_string(entry, "stale", NULL);
    if (!json_get_bool(entry, "in_file"))
        add_gap(selection->missing, file, batch, stale ? stale : "not tuned");
    else if (!json_get_bool(entry, "measured"))
        add_gap(selection->unmeasured, file, batch, "imported");
    else if (stale)
        add_gap(selection->stale, file, batch, stale);
    return json_get_bool(entry, "in_file");
}

static void take_whole(struct selection *selection, json_t *file) {
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(file, "entries"), i, entry)
        judge_cell(selection, file, entry, json_object_get(entry, "batch"));
    json_array_append_new(selection->files, json_copy(file));
}

json_t *selection_find(const json_t *view, const json_t *wanted) {
    json_t *file, *imported = NULL;
    size_t i;
    json_array_foreach (json_object_get(view, "files"), i, file) {
        if (!json_agree(file, wanted, "kernel"))
            continue;
        if (json_agree(file, wanted, "problem"))
            return file;
        if (problem_contains(json_object_get(wanted, "problem"), json_object_get(file, "problem")))
            imported = file;
    }
    return imported;
}

/* A shape that was tuned with another flag is the usual cause of a missing one. */
static char *explain_absence(const json_t *view, const json_t *wanted) {
    const json_t *sizes = json_object_get(wanted, "problem");
    json_t *file;
    size_t i;
    json_array_foreach (json_object_get(view, "files"), i, file) {
        const json_t *other = json_object_get(file, "problem");
        if (json_object_get(sizes, "N") && json_agree(sizes, other, "N") &&
            json_agree(sizes, other, "K") && json_agree(sizes, other, "E"))
            return json_agree(file, wanted, "kernel")
                       ? xasprintf("tuned only as %s", json_get_string(file, "shape", ""))
                       : xasprintf("tuned only with --kernel %s",
                                   json_get_string(file, "kernel", ""));
    }
    return xstrdup("not tuned");
}

static void take_problem(struct selection *selection, const json_t *job, const json_t *manifest,
                         const json_t *target) {
    json_t *problem = json_object_get(target, "problem");
    json_t *wanted = json_pack("{sO sO so}", "kernel", json_object_get(job, "kernel"), "problem",
                               problem, "shape", release_shape(problem, manifest));
    json_t *file = selection_find(selection->view, wanted), *batch;
    char *absence = file ? NULL : explain_absence(selection->view, wanted);
    bool truncated = false;
    size_t i;
    json_array_foreach (json_object_get(target, "batches"), i, batch) {
        if (file)
            truncated |= !judge_cell(
                selection, wanted,
                json_find_int(json_object_get(file, "entries"), "batch", json_integer_value(batch)),
                batch);
        else
            add_gap(selection->missing, wanted, batch, absence);
    }
    if (file) {
        json_t *taken = json_copy(file);
        json_object_set_new(taken, "truncated", json_boolean(truncated));
        json_array_append_new(selection->files, taken);
    }
    free(absence);
    json_decref(wanted);
}

/* A job without "problems" stands for all of its kernel's. */
static void take_job(struct selection *selection, const json_t *job) {
    const json_t *problems = json_object_get(job, "problems");
    json_t *item;
    size_t i;
    if (!problems) {
        json_array_foreach (json_object_get(selection->view, "files"), i, item)
            if (!job || json_agree(item, job, "kernel"))
                take_whole(selection, item);
        return;
    }
    struct error ignored;
    struct kernel *kernel = kernel_open(json_get_string(job, "source", ""), &ignored);
    json_array_foreach (problems, i, item)
        take_problem(selection, job, kernel ? kernel->manifest : NULL, item);
    kernel_free(kernel);
}

static json_t *layers_of(const json_t *model, const json_t *targets) {
    json_t *layers = json_array(), *job, *problem, *use;
    size_t i, j, k;
    json_array_foreach (json_object_get(targets, "jobs"), i, job)
        json_array_foreach (json_object_get(job, "problems"), j, problem)
            json_array_foreach (json_object_get(problem, "uses"), k, use)
                if (json_equal(json_object_get(use, "model"), json_object_get(model, "name")) &&
                    json_agree(use, model, "tp"))
                    json_array_append_new(
                        layers, json_pack("{sO sO sO sO}", "kernel", json_object_get(job, "kernel"),
                                          "problem", json_object_get(problem, "problem"), "layer",
                                          json_object_get(use, "layer"), "count",
                                          json_object_get(use, "count")));
    return layers;
}

static void start(struct selection *selection, const json_t *view, const json_t *targets) {
    *selection = (struct selection){
        .view = json_incref((json_t *)view),
        .targets = json_incref((json_t *)targets),
        .models = json_deep_copy(json_object_get(targets ? targets : view, "models")),
        .files = json_array(),
        .missing = json_array(),
        .stale = json_array(),
        .unmeasured = json_array(),
    };
    size_t i;
    json_t *model;
    json_array_foreach (targets ? selection->models : NULL, i, model)
        json_object_set_new(model, "layers", layers_of(model, targets));
}

void selection_make(struct selection *selection, const json_t *view, const json_t *targets) {
    start(selection, view, targets);
    json_t *job;
    size_t i;
    json_array_foreach (json_object_get(targets, "jobs"), i, job)
        take_job(selection, job);
    if (!targets)
        take_job(selection, NULL);
}

static bool take_kernels(struct selection *selection, const struct options *options,
                         struct error *error) {
    for (size_t i = 0; i < options_count(options, "kernel"); i++) {
        const char *given = options_at(options, "kernel", i);
        struct error ignored;
        struct kernel *kernel = kernel_open(given, &ignored);
        json_t *job = json_pack("{so}", "kernel", json_text(kernel ? kernel->name : given));
        size_t before = json_array_size(selection->files);
        take_job(selection, job);
        json_decref(job);
        kernel_free(kernel);
        if (json_array_size(selection->files) == before)
            return error_set(error, ERROR_INPUT, "release %lld has nothing of the kernel %s",
                             (long long)json_get_int(selection->view, "release", 0), given);
    }
    return true;
}

static json_t *fetch_view(struct session *session, const struct options *options,
                          const json_t *targets, struct error *error) {
    json_t *arguments = json_pack("{sI}", "release", (json_int_t)options_int(options, "release"));
    const json_t *logged = json_object_get(targets, "device_names");
    if (json_array_size(logged) && !options_given(options, "device"))
        json_object_set(arguments, "device", json_array_get(logged, 0));
    return session_call(session, "release", arguments, error);
}

static void warn_of_idle_flags(const struct options *options) {
    for (const struct option_spec *spec = target_options; spec->name; spec++)
        if (!text_is_choice(spec->name, "kernel|vllm|python") && options_given(options, spec->name))
            log_warning("--%s is ignored without --model, --shape, --moe-shape or --from-log",
                        spec->name);
}

bool selection_from_flags(struct selection *selection, struct session *session,
                          const struct options *options, struct error *error) {
    *selection = (struct selection){0};
    /* A log names the device; otherwise the device says where the models will be served. */
    bool targets_first = options_given(options, "from-log") || options_given(options, "platform");
    bool wanted = targets_given(options);
    if (!wanted)
        warn_of_idle_flags(options);
    json_t *targets = NULL, *view = NULL;
    bool ok = (!wanted || !targets_first || (targets = targets_resolve(options, NULL, error))) &&
              (view = fetch_view(session, options, targets, error));
    if (ok && wanted && !targets) {
        const char *backend = vllm_device_backend(json_get_string(view, "device_model", ""));
        ok = (targets = targets_resolve(options, backend, error)) != NULL;
    }
    if (ok && !wanted && json_is_null(view))
        ok = error_set(error, ERROR_FAILED,
                       "channel \"%s\" has no release yet; `tunefleet tune` or `tunefleet import` "
                       "makes one",
                       options_text(options, "channel"));
    if (ok && !wanted && options_given(options, "kernel")) {
        start(selection, view, NULL);
        ok = take_kernels(selection, options, error);
    } else if (ok) {
        selection_make(selection, view, targets);
    }
    json_decref(targets);
    json_decref(view);
    return ok;
}

void selection_free(struct selection *selection) {
    json_decref(selection->view);
    json_decref(selection->targets);
    json_decref(selection->models);
    json_decref(selection->files);
    json_decref(selection->missing);
    json_decref(selection->stale);
    json_decref(selection->unmeasured);
}

bool selection_number(const struct options *options, size_t index, int64_t *release,
                      struct error *error) {
    const char *word = options_at(options, NULL, index);
    return (text_to_int(word, release) && *release > 0 && *release <= INT32_MAX) ||
           error_set(error, ERROR_INPUT,
                     "\"%s\" is no release's number; `tunefleet releases` lists them", word);
}
