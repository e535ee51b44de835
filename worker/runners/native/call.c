#include "worker/runners/native/call.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/workspace.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

enum {
    MAX_LOCAL_SIZE = 1 << 16
};

struct context {
    const struct manifest *manifest;
    const json_t *scope;
    const json_t *config;
};

static bool evaluate(const struct context *context, const json_t *value, int64_t low, int64_t high,
                     int64_t *result, struct error *error) {
    return manifest_evaluate(value, context->scope, context->config, low, high, result, error);
}

static bool read_sizes(const struct context *context, const json_t *launch, const char *key,
                       int64_t limit, size_t sizes[3], struct error *error) {
    for (size_t i = 0; i < 3; i++) {
        const json_t *value = json_array_get(json_object_get(launch, key), i);
        int64_t size = 1;
        if (value && !evaluate(context, value, 1, limit, &size, error))
            return error_prefix(error, "launch.%s", key);
        sizes[i] = (size_t)size;
    }
    return true;
}

static bool read_tensor_argument(const struct context *context, const char *name,
                                 const json_t *declaration, struct call_argument *argument,
                                 struct error *error) {
    bool scratch = tensor_role_of(declaration) == TENSOR_SCRATCH;
    struct tensor_shape shape;
    struct distribution values;
    if (!tensor_shape_of(declaration, context->scope, scratch ? context->config : NULL, &shape,
                         error) ||
        !tensor_distribution_of(declaration, context->scope, shape.format, &values, error))
        return error_prefix(error, "tensor %s", name);
    argument->tensor = name;
    argument->scratch_bytes = scratch ? shape.bytes : 0;
    return true;
}

static bool read_argument(const struct context *context, const json_t *value,
                          struct call_argument *argument, struct error *error) {
    const char *text = json_string_value(value);
    const json_t *declaration = text ? json_object_get(context->manifest->tensors, text) : NULL;
    if (declaration)
        return read_tensor_argument(context, text, declaration, argument, error);
    int64_t integer;
    double real = json_real_value(value);
    if (json_is_real(value) ||
        (text && !text_to_int(text, &integer) && text_to_real(text, &real))) {
        argument->value.real = (float)real;
        return true;
    }
    if (!evaluate(context, value, INT32_MIN, INT32_MAX, &integer, error))
        return false;
    argument->value.integer = (int32_t)integer;
    return true;
}

static bool define_parameters(const struct context *context, json_t *macros, struct error *error) {
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)context->config, name, value) {
        int64_t number;
        if (text_equal(name, "grf_mode") ||
            json_contains_text(json_object_get(context->manifest->kernel->manifest, "launch_only"),
                               name))
            continue;
        if (!manifest_is_identifier(name) ||
            !(json_to_int(value, &number) || manifest_is_identifier(json_string_value(value))))
            return error_set(error, ERROR_INPUT,
                             "parameter %s becomes a macro, so its values must be integers or "
                             "identifiers",
                             name);
        json_object_set(macros, name, value);
    }
    return true;
}

static bool define_expressions(const struct context *context, json_t *defines, json_t *macros,
                               struct error *error) {
    const char *name;
    json_t *value;
    json_object_foreach (defines, name, value) {
        int64_t result;
        if (!evaluate(context, value, INT64_MIN, INT64_MAX, &result, error))
            return error_prefix(error, "defines.%s", name);
        json_object_set_new(macros, name, json_integer(result));
    }
    return true;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Sorted, so that the order of a config's keys does not change the binary's key. */
static void add_macros(json_t *macros, struct text *options) {
    const char **names = NULL;
    size_t count = 0;
    const char *name;
    json_t *value;
    json_object_foreach (macros, name, value) {
        *ARRAY_APPEND(names, count) = name;
    }
    if (count > 0)
        qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++) {
        int64_t number;
        if (json_to_int(json_object_get(macros, names[i]), &number))
            text_printf(options, " -D%s=%" PRId64, names[i], number);
        else
            text_printf(options, " -D%s=%s", names[i], json_get_string(macros, names[i], ""));
    }
    free(names);
}

static json_t *make_recipe(const struct context *context, const json_t *given, bool tuned,
                           struct error *error) {
    size_t local[3];
    json_t *macros = json_object();
    json_t *recipe = NULL;
    if (read_sizes(context, json_object_get(given, "launch"), "local", MAX_LOCAL_SIZE, local,
                   error) &&
        (!tuned || define_parameters(context, macros, error)) &&
        define_expressions(context, json_object_get(given, "defines"), macros, error)) {
        struct text options = {0};
        text_printf(&options, "-DTF_LOCAL_0=%zu -DTF_LOCAL_1=%zu -DTF_LOCAL_2=%zu", local[0],
                    local[1], local[2]);
        if (text_equal(json_get_string(context->scope, "dtype", NULL), "float16"))
            text_printf(&options, " -DTF_FLOAT16=1");
        add_macros(macros, &options);
        int64_t registers;
        if (!tuned || !json_to_int(json_object_get(context->config, "grf_mode"), &registers))
            registers = 0;
        recipe = json_pack(
            "{s:O, s:O, s:s, s:[i,i,i], s:I}", "source", json_object_get(given, "source"), "entry",
            json_object_get(given, "entry"), "defines", options.data, "local", (int)local[0],
            (int)local[1], (int)local[2], "registers", (json_int_t)registers);
        text_free(&options);
    }
    json_decref(macros);
    return recipe;
}

static bool read_stage(const struct context *context, const json_t *given, struct call_stage *stage,
                       struct error *error) {
    stage->tuned = !json_is_false(json_object_get(given, "parameters"));
    stage->recipe = make_recipe(context, given, stage->tuned, error);
    if (!stage->recipe || !read_sizes(context, json_object_get(given, "launch"), "groups",
                                      INT32_MAX, stage->groups, error))
        return false;
    const json_t *arguments = json_object_get(given, "arguments");
    stage->argument_count = json_array_size(arguments);
    for (size_t i = 0; i < stage->argument_count; i++) {
        if (!read_argument(context, json_array_get(arguments, i), &stage->arguments[i], error))
            return error_prefix(error, "argument %zu", i + 1);
    }
    return true;
}

struct call *call_new(const struct manifest *manifest, const json_t *scope, const json_t *config,
                      struct error *error) {
    json_t *whole = json_object();
    json_object_update(whole, json_object_get(manifest->kernel->manifest, "if_absent"));
    json_object_update(whole, (json_t *)config);
    struct context context = {manifest, scope, whole};
    struct call *call = xcalloc(1, sizeof *call);
    call->stage_count = json_array_size(manifest->stages);
    for (size_t i = 0; call && i < call->stage_count; i++) {
        const json_t *given = json_array_get(manifest->stages, i);
        if (!read_stage(&context, given, &call->stages[i], error)) {
            error_prefix(error, "kernel.json of %s: entry %s", manifest->kernel->name,
                         json_get_string(given, "entry", ""));
            call_free(call);
            call = NULL;
        }
    }
    json_decref(whole);
    return call;
}

void call_free(struct call *call) {
    for (size_t i = 0; call && i < call->stage_count; i++)
        json_decref(call->stages[i].recipe);
    free(call);
}

bool call_build(const struct manifest *manifest, const json_t *recipe, struct backend_build *build,
                struct error *error) {
    const char *file;
    int local[3];
    if (json_unpack((json_t *)recipe, "{s:s, s:s, s:s, s:[iii], s:i}", "source", &file, "entry",
                    &build->entry, "defines", &build->defines, "local", &local[0], &local[1],
                    &local[2], "registers", &build->registers) != 0 ||
        !(build->source = json_get_string(manifest->sources, file, NULL)))
        return error_set(error, ERROR_INPUT, "the recipe is not one of this kernel's");
    for (size_t i = 0; i < 3; i++)
        build->local[i] = (size_t)local[i];
    return true;
}

/* Fills one launch a stage; `values` has MANIFEST_MAX_ARGUMENTS places for each. */
static bool bind(const struct call *call, struct cell *cell, struct backend_queue *queue,
                 struct backend_launch *launches, struct backend_argument *values,
                 struct fault *fault) {
    size_t turn = cell->turn++;
    for (size_t i = 0; i < call->stage_count; i++, values += MANIFEST_MAX_ARGUMENTS) {
        const struct call_stage *stage = &call->stages[i];
        launches[i] = (struct backend_launch){stage->program, values, stage->argument_count};
        memcpy(launches[i].groups, stage->groups, sizeof stage->groups);
        for (size_t j = 0; j < stage->argument_count; j++) {
            const struct call_argument *argument = &stage->arguments[j];
            values[j] = argument->value;
            if (argument->scratch_bytes) {
                values[j].buffer =
                    workspace_get(queue, argument->tensor, argument->scratch_bytes, fault);
                if (!values[j].buffer)
                    return false;
            } else if (argument->tensor) {
                const struct tensor *tensor = cell_tensor(cell, argument->tensor);
                values[j].buffer = tensor->copies[turn % tensor->copy_count];
            }
        }
    }
    return true;
}

bool call_submit(const struct call *call, struct cell *cell, struct backend_queue *queue,
                 struct fault *fault) {
    struct backend_launch launches[MANIFEST_MAX_STAGES];
    struct backend_argument values[MANIFEST_MAX_STAGES * MANIFEST_MAX_ARGUMENTS];
    bool ok = bind(call, cell, queue, launches, values, fault);
    for (size_t i = 0; ok && i < call->stage_count; i++)
        ok = queue->device->backend->submit(queue, &launches[i], fault);
    return ok;
}

bool call_time(const struct call *call, struct cell *cell, struct backend_queue *queue,
               size_t count, double seconds, double *microseconds, struct fault *fault) {
    size_t total = count * call->stage_count;
    assert(total > 0 && total <= BACKEND_MAX_RUN);
    struct backend_launch launches[BACKEND_MAX_RUN];
    double times[BACKEND_MAX_RUN];
    struct backend_argument *values = xcalloc(total * MANIFEST_MAX_ARGUMENTS, sizeof *values);
    bool ok = true;
    for (size_t i = 0; ok && i < total; i += call->stage_count)
        ok = bind(call, cell, queue, &launches[i], values + i * MANIFEST_MAX_ARGUMENTS, fault);
    ok = ok && queue->device->backend->run(queue, launches, total, seconds, times, fault);
    *microseconds = 0;
    for (size_t i = 0; ok && i < total; i++)
        *microseconds += times[i] / (double)count;
    free(values);
    return ok;
}

bool call_poison_scratch(const struct call *call, struct backend_queue *queue,
                         struct fault *fault) {
    bool ok = true;
    for (size_t i = 0; i < call->stage_count; i++) {
        for (size_t j = 0; ok && j < call->stages[i].argument_count; j++) {
            const struct call_argument *argument = &call->stages[i].arguments[j];
            size_t bytes = argument->scratch_bytes;
            if (bytes == 0)
                continue;
            struct backend_buffer *buffer = workspace_get(queue, argument->tensor, bytes, fault);
            if (!buffer)
                return false;
            void *poison = xcalloc(bytes, 1);
            tensor_fill_poison(poison, bytes);
            ok = queue->device->backend->write(queue, buffer, 0, poison, bytes, fault);
            free(poison);
        }
    }
    return ok;
}
