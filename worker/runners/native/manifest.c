#include "worker/runners/native/manifest.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/expr.h"
#include "worker/runners/native/operations/operation.h"
#include "worker/runners/native/source.h"
#include "worker/runners/native/tensor.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const char *const backend_keys = "parameters, default, constraints, search_limits";
static const char *const top_keys =
    "manifest_version, name, description, runner, operation, export, source, problem, shape, "
    "choices, problem_rules, batch_sizes, flops, bytes, parameters, default, constraints, "
    "search_limits, backends, "
    "tensors, reference, tolerance, omitted_at_default, entry, launch, arguments, defines, stages, "
    "if_absent, launch_only";
static const char *const stage_keys = "entry, source, launch, arguments, defines, parameters";

bool manifest_is_identifier(const char *text) {
    if (!text || !*text || isdigit((unsigned char)*text))
        return false;
    while (isalnum((unsigned char)*text) || *text == '_')
        text++;
    return !*text;
}

static bool list_has(const char *list, const char *word) {
    while (*list) {
        size_t length = strcspn(list, ",");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
        list += length + strspn(list + length, ", ");
    }
    return false;
}

bool manifest_check_keys(const json_t *object, const char *known, struct error *error) {
    if (!json_is_object(object))
        return error_set(error, ERROR_INPUT, "must be an object with keys among %s", known);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        if (!list_has(known, key))
            return error_set(error, ERROR_INPUT, "unknown key \"%s\"; the keys are %s", key, known);
    }
    return true;
}

bool manifest_evaluate(const json_t *value, const json_t *scope, const json_t *config, int64_t low,
                       int64_t high, int64_t *result, struct error *error) {
    const json_t *scopes[] = {scope, config};
    if (!expr_evaluate_json(value, scopes, config ? 2 : 1, result, error))
        return false;
    if (*result >= low && *result <= high)
        return true;
    return error_set(error, ERROR_INPUT, "%s is %" PRId64 ", but must be %" PRId64 " to %" PRId64,
                     json_is_string(value) ? json_string_value(value) : "the value", *result, low,
                     high);
}

static bool check_launch(const json_t *launch, struct error *error) {
    if (!manifest_check_keys(launch, "groups, local", error))
        return false;
    size_t rank = json_array_size(json_object_get(launch, "groups"));
    if (rank < 1 || rank > 3 || json_array_size(json_object_get(launch, "local")) != rank)
        return error_set(error, ERROR_INPUT,
                         "\"groups\" and \"local\" must be lists of equal length, 1 to 3");
    return true;
}

static bool check_defines(const json_t *defines, struct error *error) {
    if (defines && !json_is_object(defines))
        return error_set(error, ERROR_INPUT, "\"defines\" must be an object of expressions");
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)defines, name, value) {
        if (!manifest_is_identifier(name))
            return error_set(error, ERROR_INPUT, "defines: \"%s\" cannot name a macro", name);
    }
    return true;
}

static bool check_stage(const json_t *stage, struct error *error) {
    if (!manifest_check_keys(stage, stage_keys, error))
        return false;
    if (!manifest_is_identifier(json_get_string(stage, "entry", NULL)))
        return error_set(error, ERROR_INPUT, "\"entry\" must name the kernel function");
    if (!check_launch(json_object_get(stage, "launch"), error))
        return error_prefix(error, "launch");
    size_t count = json_array_size(json_object_get(stage, "arguments"));
    if (count < 1 || count > MANIFEST_MAX_ARGUMENTS)
        return error_set(error, ERROR_INPUT, "\"arguments\" must be a list of 1 to %d values",
                         MANIFEST_MAX_ARGUMENTS);
    const json_t *parameters = json_object_get(stage, "parameters");
    if (parameters && !json_is_boolean(parameters))
        return error_set(error, ERROR_INPUT, "a stage's \"parameters\" must be true or false");
    return check_defines(json_object_get(stage, "defines"), error);
}

static bool add_stage(struct manifest *manifest, const json_t *given, struct error *error) {
    if (!check_stage(given, error))
        return false;
    json_t *stage = json_deep_copy(given);
    json_array_append_new(manifest->stages, stage);
    if (!json_object_get(stage, "source"))
        json_object_set(stage, "source", json_object_get(manifest->kernel->manifest, "source"));
    const char *file = json_get_string(stage, "source", NULL);
    if (!file)
        return error_set(error, ERROR_INPUT, "\"source\" must name a file of the kernel's folder");
    json_t *source = source_expand(manifest->kernel->files, file, error);
    return source && json_object_set_new(manifest->sources, file, source) == 0;
}

/* A manifest with one launch gives the stage's keys at its top level. */
static bool read_stages(struct manifest *manifest, struct error *error) {
    static const char *const keys[] = {"entry", "launch", "arguments", "defines"};
    const json_t *stages = json_object_get(manifest->kernel->manifest, "stages");
    json_t *single = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        json_object_set(single, keys[i], json_object_get(manifest->kernel->manifest, keys[i]));
    bool ok = true;
    if (!stages)
        ok = add_stage(manifest, single, error);
    else if (json_object_size(single) > 0)
        ok = error_set(error, ERROR_INPUT, "with \"stages\", \"%s\" belongs inside each stage",
                       json_object_iter_key(json_object_iter(single)));
    else if (json_array_size(stages) < 1 || json_array_size(stages) > MANIFEST_MAX_STAGES)
        ok = error_set(error, ERROR_INPUT, "\"stages\" must be a list of 1 to %d launches",
                       MANIFEST_MAX_STAGES);
    for (size_t i = 0; ok && i < json_array_size(stages); i++)
        ok = add_stage(manifest, json_array_get(stages, i), error) ||
             error_prefix(error, "stage %zu", i + 1);
    json_decref(single);
    return ok;
}

static bool read_reference(struct manifest *manifest, struct error *error) {
    const char *name = manifest->kernel->operation;
    if (text_equal(name, "custom"))
        name = json_get_string(manifest->kernel->manifest, "reference", "");
    else if (json_object_get(manifest->kernel->manifest, "reference"))
        return error_set(error, ERROR_INPUT, "\"reference\" needs \"operation\": \"custom\"");
    manifest->operation = operation_find(name);
    if (!manifest->operation && !text_equal(name, "default"))
        return error_set(error, ERROR_INPUT,
                         "\"reference\" must be default, fp8-gemm, wna16-gemm or moe");
    manifest->definition =
        manifest->operation ? operation_definition(manifest->operation) : json_object();
    json_object_update(manifest->tensors, json_object_get(manifest->definition, "tensors"));
    return true;
}

static bool add_tensor(struct manifest *manifest, const char *name, json_t *declaration,
                       struct error *error) {
    const json_t *top = manifest->kernel->manifest;
    if (!manifest_is_identifier(name))
        return error_set(error, ERROR_INPUT, "the name must be an identifier");
    if (text_equal(name, "M") || json_object_get(manifest->tensors, name) ||
        json_object_get(json_object_get(top, "problem"), name) ||
        json_object_get(json_object_get(top, "parameters"), name))
        return error_set(error, ERROR_INPUT, "the name is already in use");
    if (!tensor_check_declaration(declaration, error))
        return false;
    if (manifest->operation && tensor_role_of(declaration) != TENSOR_SCRATCH)
        return error_set(error, ERROR_INPUT, "only scratch tensors can be added to those of %s",
                         manifest->operation->name);
    return json_object_set(manifest->tensors, name, declaration) == 0;
}

static bool read_tensors(struct manifest *manifest, struct error *error) {
    json_t *tensors = json_object_get(manifest->kernel->manifest, "tensors");
    if (tensors && !json_is_object(tensors))
        return error_set(error, ERROR_INPUT, "\"tensors\" must be an object");
    if (json_object_size(tensors) + json_object_size(manifest->tensors) > MANIFEST_MAX_TENSORS)
        return error_set(error, ERROR_INPUT, "more than %d tensors", MANIFEST_MAX_TENSORS);
    bool has_output = manifest->operation != NULL;
    const char *name;
    json_t *declaration;
    json_object_foreach (tensors, name, declaration) {
        if (!add_tensor(manifest, name, declaration, error))
            return error_prefix(error, "tensor %s", name);
        has_output |= tensor_role_is_result(tensor_role_of(declaration));
    }
    return has_output ||
           error_set(error, ERROR_INPUT, "\"tensors\" needs one with \"role\": \"output\"");
}

/* A misspelt "constraints" would otherwise let wrong configs through in silence. */
static bool check_spelling(const json_t *top, struct error *error) {
    const char *backend;
    json_t *section;
    json_object_foreach (json_object_get(top, "backends"), backend, section) {
        if (!manifest_check_keys(section, backend_keys, error))
            return error_prefix(error, "for %s", backend);
    }
    const json_t *absent = json_object_get(top, "if_absent");
    const json_t *launch_only = json_object_get(top, "launch_only");
    if (absent && !json_is_object(absent))
        return error_set(error, ERROR_INPUT, "\"if_absent\" must be {\"NAME\": value}");
    if (launch_only && !json_is_array(launch_only))
        return error_set(error, ERROR_INPUT, "\"launch_only\" must be a list of parameters");
    return manifest_check_keys(top, top_keys, error);
}

struct manifest *manifest_open(const char *name_or_folder, struct error *error) {
    struct kernel *kernel = kernel_open(name_or_folder, error);
    if (!kernel)
        return NULL;
    struct manifest *manifest = xcalloc(1, sizeof *manifest);
    *manifest = (struct manifest){.kernel = kernel,
                                  .tensors = json_object(),
                                  .stages = json_array(),
                                  .sources = json_object()};
    if (check_spelling(kernel->manifest, error) && read_reference(manifest, error) &&
        read_tensors(manifest, error) && read_stages(manifest, error))
        return manifest;
    error_prefix(error, "kernel.json of %s", kernel->name);
    native_manifest_free(manifest);
    return NULL;
}

void native_manifest_free(struct manifest *manifest) {
    if (!manifest)
        return;
    kernel_free(manifest->kernel);
    json_decref(manifest->definition);
    json_decref(manifest->tensors);
    json_decref(manifest->stages);
    json_decref(manifest->sources);
    free(manifest);
}

json_t *manifest_default(const struct manifest *manifest, const char *backend,
                         struct error *error) {
    struct kernel_rules *rules = kernel_rules_new(manifest->kernel, backend, NULL, error);
    if (!rules)
        return NULL;
    json_t *config = json_deep_copy(kernel_rules_default(rules));
    kernel_rules_free(rules);
    if (!config)
        error_set(error, ERROR_INPUT, "%s needs a \"default\" config for the %s backend",
                  manifest->kernel->name, backend);
    return config;
}

static bool check_requirements(const struct manifest *manifest, const json_t *scope,
                               struct error *error) {
    size_t index;
    json_t *requirement;
    json_array_foreach (json_object_get(manifest->definition, "requires"), index, requirement) {
        int64_t holds;
        if (!expr_evaluate_json(requirement, &scope, 1, &holds, error))
            return false;
        if (!holds)
            return error_set(error, ERROR_INPUT, "%s needs a problem with %s",
                             manifest->kernel->name, json_string_value(requirement));
    }
    return true;
}

json_t *manifest_scope(const struct manifest *manifest, const json_t *problem, int64_t batch,
                       struct error *error) {
    if (batch < 1 || batch > MAX_DIMENSION) {
        error_set(error, ERROR_INPUT, "the batch size must be 1 to %d", MAX_DIMENSION);
        return NULL;
    }
    json_t *scope = kernel_problem(manifest->kernel, problem, error);
    if (!scope)
        return NULL;
    json_object_update_missing(scope, json_object_get(manifest->definition, "problem"));
    json_object_set_new(scope, "M", json_integer(batch));
    if (check_requirements(manifest, scope, error))
        return scope;
    json_decref(scope);
    return NULL;
}
