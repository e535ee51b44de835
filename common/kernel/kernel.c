/* Checks a kernel's manifest. */
#include "common/kernel/kernel.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/expr.h"
#include "common/kernel/problem.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_FILES = 64
};

static const char BACKENDS[] = "xpu|cuda|rocm|cpu";

static bool read_choice(const json_t *manifest, const char *key, const char *choices,
                        const char *fallback, const char **value, struct error *error) {
    *value = json_get_string(manifest, key, json_object_get(manifest, key) ? NULL : fallback);
    return text_is_choice(*value, choices) ||
           error_set(error, ERROR_INPUT, "\"%s\" must be one of %s", key, choices);
}

static bool check_files(const json_t *files, struct error *error) {
    const char *name;
    json_t *content;
    size_t total = 0;
    json_object_foreach ((json_t *)files, name, content) {
        if (!text_is_word(name, "_-.") || !json_is_string(content))
            return error_set(error, ERROR_INPUT,
                             "file \"%s\": a kernel's files are text, named with up to %d letters, "
                             "digits, '_', '-' and '.'",
                             name, TEXT_MAX_WORD);
        total += json_string_length(content);
    }
    if (total > KERNEL_MAX_BYTES || json_object_size(files) > MAX_FILES)
        return error_set(error, ERROR_INPUT, "a kernel is limited to %d files and 1 MiB",
                         MAX_FILES);
    return json_object_get(files, "kernel.json") ||
           error_set(error, ERROR_INPUT, "there is no kernel.json");
}

static bool check_header(struct kernel *kernel, struct error *error) {
    const json_t *manifest = kernel->manifest;
    int64_t version = json_get_int(manifest, "manifest_version", 0);
    if (version < 1)
        return error_set(error, ERROR_INPUT, "needs \"manifest_version\": %d",
                         KERNEL_MANIFEST_VERSION);
    if (version > KERNEL_MANIFEST_VERSION)
        return error_set(error, ERROR_INPUT,
                         "manifest version %lld needs a newer tunefleet; this one reads %d",
                         (long long)version, KERNEL_MANIFEST_VERSION);
    kernel->name = json_get_string(manifest, "name", NULL);
    if (!text_is_word(kernel->name, "_-."))
        return error_set(error, ERROR_INPUT,
                         "\"name\" must be up to %d letters, digits, '_', '-' and '.'",
                         TEXT_MAX_WORD);
    const char *source = json_get_string(manifest, "source", "");
    if (!json_object_get(kernel->files, source))
        return error_set(error, ERROR_INPUT,
                         "\"source\" must name a file in the kernel's folder; it is \"%s\"",
                         source);
    const json_t *export = json_object_get(manifest, "export");
    kernel->export = json_string_value(export);
    if (export && !kernel->export)
        return error_set(error, ERROR_INPUT, "\"export\" must be the name of a layout");
    kernel->race = json_get_bool(manifest, "race");
    return read_choice(manifest, "runner", "triton|native", NULL, &kernel->runner, error) &&
           read_choice(manifest, "operation", "fp8-gemm|int8-gemm|wna16-gemm|moe|custom", "custom",
                       &kernel->operation, error);
}

static bool read_tolerance(struct kernel *kernel, struct error *error) {
    const json_t *given = json_object_get(kernel->manifest, "tolerance");
    kernel->tolerance = json_number_value(given);
    bool read =
        !json_is_string(given) || text_to_real(json_string_value(given), &kernel->tolerance);
    return !given || (read && kernel->tolerance > 0 && kernel->tolerance < 1) ||
           error_set(error, ERROR_INPUT,
                     "\"tolerance\" must be a relative error above 0 and below 1, such as 0.02");
}

static bool check_batch_sizes(const json_t *manifest, struct error *error) {
    json_t *sizes = json_object_get(manifest, "batch_sizes");
    bool ok = !sizes || json_array_size(sizes) > 0;
    int64_t previous = 0, size = 0;
    for (size_t i = 0; ok && i < json_array_size(sizes); i++, previous = size) {
        ok = json_to_int(json_array_get(sizes, i), &size) && size > previous &&
             size <= MAX_DIMENSION;
        json_array_set_new(sizes, i, json_integer(size));
    }
    return ok || error_set(error, ERROR_INPUT, "\"batch_sizes\" must ascend, from 1 to at most %d",
                           MAX_DIMENSION);
}

static bool check_backend(const struct kernel *kernel, const char *backend, struct error *error) {
    struct kernel_rules *rules = kernel_rules_new(kernel, backend, NULL, error);
    kernel_rules_free(rules);
    return rules;
}

static bool check_backends(const struct kernel *kernel, struct error *error) {
    json_t *backends = json_object_get(kernel->manifest, "backends"), *section;
    const char *name;
    if (backends && !json_is_object(backends))
        return error_set(error, ERROR_INPUT, "\"backends\" must be an object");
    /* The common part may be incomplete where each backend adds to it. */
    if (json_object_size(backends) == 0)
        return check_backend(kernel, "cpu", error);
    json_object_foreach (backends, name, section) {
        if (!text_is_choice(name, BACKENDS) || !json_is_object(section))
            return error_set(error, ERROR_INPUT, "\"backends\" takes objects named %s; found %s",
                             BACKENDS, name);
        if (!check_backend(kernel, name, error))
            return error_prefix(error, "for %s", name);
    }
    return true;
}

struct kernel *kernel_from_files(const json_t *files, struct error *error) {
    if (!check_files(files, error))
        return NULL;
    struct kernel *kernel = xcalloc(1, sizeof *kernel);
    kernel->files = json_deep_copy(files);
    hash_json(files, kernel->hash);
    const char *manifest = json_get_string(files, "kernel.json", "");
    kernel->manifest = json_parse(manifest, strlen(manifest), error);
    if (kernel->manifest && check_header(kernel, error) && read_tolerance(kernel, error) &&
        problem_check_manifest(kernel->manifest, error) &&
        check_batch_sizes(kernel->manifest, error) && check_backends(kernel, error))
        return kernel;
    error_prefix(error, "kernel.json");
    kernel_free(kernel);
    return NULL;
}

void kernel_free(struct kernel *kernel) {
    if (!kernel)
        return;
    json_decref(kernel->manifest);
    json_decref(kernel->files);
    free(kernel->folder);
    free(kernel);
}

json_t *kernel_batch_sizes(const struct kernel *kernel) {
    static const int vllm_sizes[] = {1,  2,   4,   8,   16,   24,   32,   48,   64,
                                     96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096};
    const json_t *own = kernel ? json_object_get(kernel->manifest, "batch_sizes") : NULL;
    json_t *sizes = own ? json_deep_copy(own) : json_array();
    for (size_t i = 0; !own && i < ARRAY_LENGTH(vllm_sizes); i++)
        json_array_append_new(sizes, json_integer(vllm_sizes[i]));
    return sizes;
}

double kernel_cost(const struct kernel *kernel, const char *what, const json_t *problem,
                   int64_t batch) {
    return (double)kernel_manifest_cost(kernel->manifest, what, problem, batch);
}

int64_t kernel_manifest_cost(const json_t *manifest, const char *what, const json_t *problem,
                             int64_t batch) {
    json_t *cell = json_pack("{sI}", "M", (json_int_t)batch);
    const json_t *scopes[] = {problem, cell, json_object_get(manifest, "problem")};
    struct error ignored;
    int64_t cost;
    bool known = expr_evaluate_json(json_object_get(manifest, what), scopes, ARRAY_LENGTH(scopes),
                                    &cost, &ignored);
    json_decref(cell);
    return known ? cost : 0;
}
