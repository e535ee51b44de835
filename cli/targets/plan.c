/* Which kernels are tuned, at which batch sizes, and the problems that each collects. */
#include "cli/targets/plan.h"

#include "cli/targets/targets.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_KERNELS = 2 /* the first of `built_ins`, whose files vLLM reads */
};

static const struct plan_kernel built_ins[] = {
    {"vllm-fp8-gemm", .operation = "fp8-gemm"},
    {"vllm-moe", .operation = "moe"},
    {"native-fp8-gemm", .operation = "fp8-gemm"},
    {"native-wna16-gemm", .operation = "wna16-gemm"},
    {"native-fp8-moe", .operation = "moe", .only_quant = "fp8-block"},
};

static bool add_kernel(struct plan *plan, const char *source, struct error *error) {
    struct plan_kernel kernel = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(built_ins); i++)
        if (text_equal(source, built_ins[i].name))
            kernel = built_ins[i];
    kernel.built_in = kernel.name;
    kernel.source = source;
    if (!kernel.built_in) {
        if (!(kernel.opened = kernel_open(source, error)))
            return false;
        kernel.name = kernel.opened->name;
        kernel.operation = kernel.opened->operation;
    }
    for (size_t i = 0; i < plan->kernel_count; i++) {
        if (!text_equal(plan->kernels[i].name, kernel.name))
            continue;
        bool ok = text_equal(plan->kernels[i].source, source) ||
                  error_set(error, ERROR_INPUT, "two kernels are named %s", kernel.name);
        kernel_free(kernel.opened);
        return ok;
    }
    kernel.problems = json_object();
    *ARRAY_APPEND(plan->kernels, plan->kernel_count) = kernel;
    return true;
}

static void insert_batch(json_t *batches, int64_t batch) {
    size_t at = json_array_size(batches);
    while (at && json_integer_value(json_array_get(batches, at - 1)) > batch)
        at--;
    if (!at || json_integer_value(json_array_get(batches, at - 1)) != batch)
        json_array_insert_new(batches, at, json_integer(batch));
}

static bool parse_batches(struct plan *plan, const char *list, struct error *error) {
    char *words = xstrdup(list), *position = NULL;
    plan->batches = plan->batches ? plan->batches : json_array();
    bool ok = true;
    for (char *word = strtok_r(words, ", ", &position); word && ok;
         word = strtok_r(NULL, ", ", &position)) {
        int64_t batch;
        ok = text_to_int(word, &batch) && batch >= 1 && batch <= MAX_DIMENSION;
        if (ok)
            insert_batch(plan->batches, batch);
    }
    free(words);
    if (ok && json_array_size(plan->batches))
        return true;
    return error_set(error, ERROR_INPUT,
                     "--batch-sizes %.80s: give integers from 1 to %d, such as 1,16,64", list,
                     MAX_DIMENSION);
}

bool plan_start(struct plan *plan, struct error *error) {
    const struct options *options = plan->options;
    plan->result =
        json_pack("{s[]s[]s[]s[]s[]}", "models", "device_names", "jobs", "layers", "warnings");
    plan->noted = json_object();
    plan->narrowed = options_given(options, "kernel");
    size_t count = plan->narrowed ? options_count(options, "kernel") : DEFAULT_KERNELS;
    for (size_t i = 0; i < count; i++)
        if (!add_kernel(plan, plan->narrowed ? options_at(options, "kernel", i) : built_ins[i].name,
                        error))
            return false;
    for (size_t i = 0; i < options_count(options, "batch-sizes"); i++)
        if (!parse_batches(plan, options_at(options, "batch-sizes", i), error))
            return false;
    return true;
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

bool plan_kernel_takes(const struct plan_kernel *kernel, const char *operation,
                       const json_t *problem) {
    return text_equal(kernel->operation, operation) &&
           (!kernel->only_quant ||
            text_equal(kernel->only_quant, json_get_string(problem, "quant", NULL)));
}

/* Doubles from the largest size, since vLLM serves every size with its nearest entry. */
static json_t *batches_of(const struct plan *plan, const struct plan_kernel *kernel) {
    json_t *batches =
        plan->batches ? json_deep_copy(plan->batches) : kernel_batch_sizes(kernel->opened);
    int64_t limit = options_int(plan->options, "max-num-batched-tokens");
    int64_t largest = json_integer_value(json_array_get(batches, json_array_size(batches) - 1));
    for (int64_t batch = 1; batch < limit; batch *= 2)
        if (batch > largest)
            insert_batch(batches, batch);
    if (limit > largest)
        insert_batch(batches, limit);
    return batches;
}

/* A user's kernel keeps its own default unless the flag or a model says otherwise. */
static void complete(const struct plan *plan, const struct plan_kernel *kernel, json_t *problem,
                     const char *field, const char *fallback) {
    const char *value =
        options_given(plan->options, field) ? options_text(plan->options, field) : fallback;
    bool declared = kernel->built_in ||
                    json_object_get(json_object_get(kernel->opened->manifest, "problem"), field);
    if (value && declared && !json_object_get(problem, field))
        json_object_set_new(problem, field, json_string(value));
}

static json_t *whole_problem(struct plan *plan, struct plan_kernel *kernel, const json_t *fields,
                             const char *dtype, struct error *error) {
    if (plan->tuning && !kernel->opened && !(kernel->opened = kernel_open(kernel->source, error)))
        return NULL;
    json_t *problem = json_deep_copy(fields);
    if (text_equal(kernel->operation, "moe"))
        complete(plan, kernel, problem, "routing", kernel->built_in ? "uniform" : NULL);
    complete(plan, kernel, problem, "dtype", dtype || !kernel->built_in ? dtype : "bfloat16");
    if (!kernel->opened)
        return problem;
    json_t *checked = kernel_problem(kernel->opened, problem, error);
    json_decref(problem);
    return checked;
}

bool plan_add_problem(struct plan *plan, struct plan_kernel *kernel, const json_t *fields,
                      const char *dtype, json_t *row, struct error *error) {
    json_t *problem = whole_problem(plan, kernel, fields, dtype, error);
    if (!problem)
        return false;
    char *key = json_canonical(problem);
    json_t *entry = json_object_get(kernel->problems, key);
    if (!entry) {
        entry =
            json_pack("{sOsos[]}", "problem", problem, "batches", batches_of(plan, kernel), "uses");
        json_object_set_new(kernel->problems, key, entry);
        plan->cells += json_array_size(json_object_get(entry, "batches"));
    }
    free(key);
    json_decref(problem);
    json_array_append_new(json_object_get(row, "kernels"), json_string(kernel->name));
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

static bool collect_jobs(struct plan *plan, struct error *error) {
    json_t *jobs = json_object_get(plan->result, "jobs");
    if (!plan->cells && !targets_given(plan->options))
        return error_set(error, ERROR_INPUT,
                         "say what to tune: give --model, --shape, --moe-shape or --from-log");
    for (size_t i = 0; i < plan->kernel_count; i++) {
        const struct plan_kernel *kernel = &plan->kernels[i];
        json_t *problems = json_array(), *entry;
        const char *key;
        json_object_foreach (kernel->problems, key, entry)
            json_array_append(problems, entry);
        if (json_array_size(problems))
            json_array_append_new(jobs, json_pack("{sssosO}", "kernel", kernel->name, "source",
                                                  json_text(kernel->source), "problems", problems));
        json_decref(problems);
        if (plan->narrowed && !json_object_size(kernel->problems) &&
            !plan_refuse(plan, error,
                         "--kernel %s has nothing to tune: it computes %s%s%s, and no model or "
                         "shape asks for that. Give a shape, or a --quant that suits it",
                         kernel->name, kernel->only_quant ? kernel->only_quant : "",
                         kernel->only_quant ? " " : "", kernel->operation))
            return false;
    }
    return plan->cells || !plan->tuning ||
           error_set(error, ERROR_INPUT, "there is nothing to tune; `tunefleet shapes` says why");
}

json_t *plan_finish(struct plan *plan, bool ok, struct error *error) {
    ok = ok && collect_jobs(plan, error);
    for (size_t i = 0; i < plan->kernel_count; i++) {
        kernel_free(plan->kernels[i].opened);
        json_decref(plan->kernels[i].problems);
    }
    for (size_t i = 0; i < plan->model_count; i++)
        model_close(plan->models[i].model);
    free(plan->kernels);
    free(plan->models);
    json_decref(plan->batches);
    json_decref(plan->noted);
    if (ok)
        return plan->result;
    json_decref(plan->result);
    return NULL;
}
