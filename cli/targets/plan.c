/* Which kernels are tuned, and the problems that each collects. */
#include "cli/targets/plan.h"

#include "cli/targets/targets.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "engine/layout.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static bool add_kernel(struct plan *plan, const char *source, struct error *error) {
    for (size_t i = 0; i < plan->kernel_count; i++)
        if (text_equal(plan->kernels[i].source, source))
            return true;
    struct kernel *kernel = kernel_open(source, error);
    if (!kernel)
        return false;
    *ARRAY_APPEND(plan->kernels, plan->kernel_count) =
        (struct plan_kernel){source, kernel, json_object()};
    for (size_t i = 0; i + 1 < plan->kernel_count; i++)
        if (text_equal(plan->kernels[i].opened->name, kernel->name))
            return error_set(error, ERROR_INPUT, "two kernels are named %s", kernel->name);
    return !kernel->export || layout_find(kernel->export) ||
           error_set(error, ERROR_INPUT,
                     "%s: kernel.json: \"export\" names no layout; leave it out, or write %s",
                     source, layout_own.id);
}

/* Those that --kernel names, or else those whose files vLLM reads. */
static bool add_kernels(struct plan *plan, struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < options_count(plan->options, "kernel"); i++)
        ok = add_kernel(plan, options_at(plan->options, "kernel", i), error);
    for (const struct layout *const *layout = layouts; ok && !plan->narrowed && *layout; layout++)
        ok = !layout_is_tunable(*layout) || (*layout)->in_plugin ||
             add_kernel(plan, (*layout)->kernel, error);
    return ok;
}

static void drop_last_kernel(struct plan *plan) {
    struct plan_kernel *last = &plan->kernels[--plan->kernel_count];
    kernel_free(last->opened);
    json_decref(last->problems);
}

/* Beside --kernel, only the races of the kernels that it names are run. */
static bool add_for_plugin(struct plan *plan, const char *name, struct error *error) {
    size_t before = plan->kernel_count;
    if (!add_kernel(plan, name, error))
        return false;
    if (plan->kernel_count == before)
        return true;
    struct plan_kernel *added = &plan->kernels[before];
    added->for_plugin = true;
    bool wanted = !plan->narrowed;
    for (size_t i = 0; i < before; i++)
        wanted |= text_equal(plan->kernels[i].opened->operation, added->opened->operation);
    json_t *batches = plan_batches_of(plan, added);
    if (!wanted || !json_array_size(batches))
        drop_last_kernel(plan);
    json_decref(batches);
    return true;
}

static bool add_plugin_kernels(struct plan *plan, struct error *error) {
    bool asked = options_given(plan->options, "plugin"), ok = true;
    plan->optional_races &= !asked && !plan->narrowed;
    for (const struct layout *const *layout = layouts; ok && *layout; layout++) {
        if (!(*layout)->in_plugin || !(asked || plan->optional_races))
            continue;
        if (asked && !plan->narrowed)
            ok = add_for_plugin(plan, (*layout)->plugin_kernel, error);
        ok = ok && add_for_plugin(plan, (*layout)->kernel, error);
    }
    return ok;
}

bool plan_start(struct plan *plan, struct error *error) {
    const struct options *options = plan->options;
    plan->result =
        json_pack("{s[]s[]s[]s[]s[]}", "models", "device_names", "jobs", "layers", "warnings");
    plan->noted = json_object();
    plan->narrowed = options_given(options, "kernel");
    return add_kernels(plan, error) && plan_read_batches(plan, error) &&
           add_plugin_kernels(plan, error) && plan_read_lora(plan, error);
}

bool plan_note(struct plan *plan, const char *array, json_t *item) {
    char *text = json_canonical(item), *key = xasprintf("%s %s", array, text);
    bool is_new = !json_object_get(plan->noted, key);
    json_object_set_new(plan->noted, key, json_true());
    if (is_new)
        json_array_append(json_object_get(plan->result, array), item);
    json_decref(item);
    free(key);
    free(text);
    return is_new;
}

void plan_warn(struct plan *plan, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (plan_note(plan, "warnings", json_text(message)))
        log_warning("%s", message);
}

bool plan_refuse(struct plan *plan, struct error *error, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (plan->tuning)
        return error_set(error, ERROR_INPUT, "%s", message);
    plan_warn(plan, "%s", message);
    return true;
}

json_t *plan_add_row(struct plan *plan, const char *layer, const json_t *problem) {
    json_t *row =
        json_pack("{snsnsnsos[]}", "model", "tp", "count", "layer", json_text(layer), "kernels");
    json_object_set_new(row, "sizes", json_deep_copy(problem));
    json_array_append_new(json_object_get(plan->result, "layers"), row);
    return row;
}

json_t *plan_add_model_row(struct plan *plan, const struct model *model, int64_t tp,
                           const char *layer, int64_t count, const char *kind,
                           const json_t *sizes) {
    json_t *row = plan_add_row(plan, layer, sizes);
    json_object_update_new(row,
                           json_pack("{ss sI sI ss}", "model", model->name, "tp", (json_int_t)tp,
                                     "count", (json_int_t)count, "kind", kind));
    return row;
}

const char *plan_kind_of(const struct kernel *kernel) {
    const struct layout *layout = layout_find(kernel->export);
    if (layout && text_equal(layout->kernel, kernel->name))
        return layout->kind;
    return text_is_choice(kernel->operation, "moe|custom") ? kernel->operation : "dense";
}

bool plan_kernel_takes(const struct plan_kernel *kernel, const char *work, const json_t *problem) {
    struct error ignored;
    return (text_equal(kernel->opened->operation, work) ||
            text_equal(kernel->opened->name, work)) &&
           kernel_computes(kernel->opened, problem, &ignored) &&
           (!kernel->for_plugin || kernel_check_problem(kernel->opened, problem, &ignored));
}

/* A kernel keeps its own default unless the flag or a model says otherwise. */
static void complete(const struct plan *plan, const struct kernel *kernel, json_t *problem,
                     const char *field, const char *fallback) {
    const char *value =
        options_given(plan->options, field) ? options_text(plan->options, field) : fallback;
    if (value && kernel_has_field(kernel, field) && !json_object_get(problem, field))
        json_object_set_new(problem, field, json_string(value));
}

json_t *plan_whole_problem(const struct plan *plan, const struct kernel *kernel,
                           const json_t *fields, const char *dtype, struct error *error) {
    json_t *problem = json_deep_copy(fields);
    if (!text_equal(kernel->operation, "custom") || kernel->built_in)
        complete(plan, kernel, problem, "routing", NULL);
    complete(plan, kernel, problem, "dtype", dtype);
    json_t *checked = kernel_problem(kernel, problem, error);
    json_decref(problem);
    return checked;
}

bool plan_add_problem(struct plan *plan, struct plan_kernel *kernel, const json_t *fields,
                      const char *dtype, json_t *row, struct error *error) {
    json_t *problem = plan_whole_problem(plan, kernel->opened, fields, dtype, error);
    if (!problem)
        return false;
    char *key = json_canonical(problem);
    json_t *entry = json_object_get(kernel->problems, key);
    if (!entry) {
        entry = json_pack("{sOsos[]}", "problem", problem, "batches", plan_batches_of(plan, kernel),
                          "uses");
        json_object_set_new(kernel->problems, key, entry);
        plan->cells += json_array_size(json_object_get(entry, "batches"));
    }
    free(key);
    json_decref(problem);
    json_array_append_new(json_object_get(row, "kernels"), json_string(kernel->opened->name));
    if (json_get_string(row, "model", NULL))
        json_array_append_new(json_object_get(entry, "uses"),
                              json_pack("{sOsOsOsO}", "model", json_object_get(row, "model"), "tp",
                                        json_object_get(row, "tp"), "layer",
                                        json_object_get(row, "layer"), "count",
                                        json_object_get(row, "count")));
    return plan->cells <= MAX_CAMPAIGN_CELLS ||
           error_set(error, ERROR_INPUT,
                     "a campaign holds at most %d cells (problems times batch sizes): give fewer "
                     "models, shapes or batch sizes",
                     MAX_CAMPAIGN_CELLS);
}

bool plan_offer(struct plan *plan, const char *work, const json_t *fields, const char *dtype,
                json_t *row, struct error *error) {
    for (size_t i = 0; i < plan->kernel_count; i++)
        if (plan_kernel_takes(&plan->kernels[i], work, fields) &&
            !plan_add_problem(plan, &plan->kernels[i], fields, dtype, row, error))
            return false;
    return true;
}

static bool collect_jobs(struct plan *plan, struct error *error) {
    json_t *jobs = json_object_get(plan->result, "jobs");
    if (!plan->cells && !targets_given(plan->options))
        return error_set(error, ERROR_INPUT,
                         "say what to tune: give --model, --shape, --moe-shape or --from-log");
    bool races = false;
    for (size_t i = 0; i < plan->kernel_count; i++) {
        const struct plan_kernel *kernel = &plan->kernels[i];
        json_t *problems = json_array(), *entry;
        const char *key;
        json_object_foreach (kernel->problems, key, entry)
            json_array_append(problems, entry);
        if (json_array_size(problems))
            json_array_append_new(
                jobs, json_pack("{ss so sO so*}", "kernel", kernel->opened->name, "source",
                                json_text(kernel->source), "problems", problems, "optional",
                                kernel->for_plugin && plan->optional_races ? json_true() : NULL));
        json_decref(problems);
        races |= kernel->opened->race && json_object_size(kernel->problems);
        if (plan->narrowed && !kernel->for_plugin && !json_object_size(kernel->problems) &&
            !plan_refuse(plan, error,
                         "--kernel %s has nothing to tune: no model or shape asks for what it "
                         "computes (%s). Give a shape, or a --quant that suits it",
                         kernel->opened->name,
                         json_get_string(kernel->opened->manifest, "description",
                                         kernel->opened->operation)))
            return false;
    }
    if (!races && options_given(plan->options, "plugin"))
        plan_warn(plan,
                  "--plugin has nothing to choose: it takes dense layers in block FP8, and in "
                  "int8 with a scale for each channel and each token");
    return plan->cells || !plan->tuning ||
           error_set(error, ERROR_INPUT, "there is nothing to tune; `tunefleet shapes` says why");
}

json_t *plan_finish(struct plan *plan, bool ok, struct error *error) {
    ok = ok && collect_jobs(plan, error);
    while (plan->kernel_count)
        drop_last_kernel(plan);
    for (size_t i = 0; i < plan->model_count; i++) {
        model_close(plan->models[i].read);
        model_source_free(&plan->models[i].source);
    }
    for (size_t i = 0; i < plan->question_count; i++)
        question_free(&plan->questions[i]);
    free(plan->questions);
    json_decref(plan->traffic_keys);
    free(plan->kernels);
    free(plan->models);
    json_decref(plan->batches);
    json_decref(plan->noted);
    if (ok)
        return plan->result;
    json_decref(plan->result);
    return NULL;
}
