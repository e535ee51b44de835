#include "cli/command.h"
#include "cli/targets/targets.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <stdlib.h>

/* The distinct sizes of one kind of layer. Rows of one shape merge, and any tuned one tunes it. */
static json_t *distinct_sizes(const json_t *rows, const char *kind, const char *const *keys) {
    json_t *seen = json_object(), *shapes = json_array(), *row;
    size_t index;
    json_array_foreach (rows, index, row) {
        if (!text_equal(json_get_string(row, "kind", NULL), kind) || json_get_bool(row, "excluded"))
            continue;
        json_t *shape = json_object();
        for (const char *const *key = keys; *key; key++) {
            json_t *value = json_object_get(json_object_get(row, "sizes"), *key);
            json_object_set(shape, *key, value ? value : json_null());
        }
        char *text = json_compact(shape);
        if (!json_object_get(seen, text)) {
            json_object_set_new(shape, "tuned", json_false());
            json_object_set(seen, text, shape);
            json_array_append(shapes, shape);
        }
        if (json_array_size(json_object_get(row, "kernels")))
            json_object_set_new(json_object_get(seen, text), "tuned", json_true());
        free(text);
        json_decref(shape);
    }
    json_decref(seen);
    return shapes;
}

static void print_json(json_t *targets) {
    static const char *const dense_keys[] = {"N", "K", NULL};
    static const char *const moe_keys[] = {"E", "N", "hidden", "top_k", "ep", "quant", NULL};
    static const char *const mamba_keys[] = {"heads",  "headdim",     "dstate",
                                             "groups", "cache_dtype", NULL};
    const json_t *rows = json_object_get(targets, "layers");
    json_t *output = json_pack("{soso}", "dense", distinct_sizes(rows, "dense", dense_keys), "moe",
                               distinct_sizes(rows, "moe", moe_keys));
    json_object_set_new(output, "mamba", distinct_sizes(rows, "mamba", mamba_keys));
    static const char *const lora_keys[] = {"op", "hidden", "rank", "slices", "max_loras", NULL};
    json_object_set_new(output, "lora", distinct_sizes(rows, "lora", lora_keys));
    json_object_update(output, targets);
    json_print(output);
    json_decref(output);
}

static char *join(const json_t *words, const char *separator, const char *none) {
    struct text joined = {0};
    for (size_t i = 0; i < json_array_size(words); i++)
        text_printf(&joined, "%s%s", i ? separator : "",
                    json_string_value(json_array_get(words, i)));
    if (!joined.length)
        text_printf(&joined, "%s", none);
    return text_take(&joined);
}

static char *describe_sizes(const json_t *row) {
    static const char *const shown[] = {"E",       "N",      "K",          "hidden",
                                        "top_k",   "ep",     "group_size", "heads",
                                        "headdim", "dstate", "rank",       "slices"};
    const json_t *sizes = json_object_get(row, "sizes");
    if (text_equal(json_get_string(row, "kind", NULL), "custom"))
        return json_describe(sizes);
    struct text text = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(shown); i++) {
        int64_t size = json_get_int(sizes, shown[i], 0);
        if (size > (text_equal(shown[i], "ep") ? 1 : 0))
            text_printf(&text, "%s%s=%" PRId64, text.length ? " " : "", shown[i], size);
    }
    if (json_object_get(sizes, "ungated"))
        text_printf(&text, " ungated");
    return text_take(&text);
}

static const char *describe_quant(const json_t *sizes) {
    int64_t bits = json_get_int(sizes, "bits", 0);
    const char *implied = json_get_int(sizes, "block_n", 0)
                              ? "fp8-block"
                              : json_get_string(sizes, "cache_dtype", "-");
    return json_get_string(sizes, "quant", !bits ? implied : bits == 4 ? "w4a16" : "w8a16");
}

/* `reasons` numbers each distinct reason, for the notes under the table. */
static void add_row(struct table *table, const json_t *row, json_t *reasons) {
    char *sizes = describe_sizes(row), *kernels = join(json_object_get(row, "kernels"), ",", "-");
    const char *reason = json_get_string(row, "reason", NULL);
    if (json_get_string(row, "model", NULL)) {
        table_cell(table, "%s", json_get_string(row, "model", NULL));
        table_cell(table, "%" PRId64, json_get_int(row, "tp", 0));
        table_cell(table, "%s", json_get_string(row, "layer", ""));
        table_cell(table, "%" PRId64, json_get_int(row, "count", 0));
    } else {
        table_cell(table, "-");
        table_cell(table, "-");
        table_cell(table, "%s", json_get_string(row, "layer", ""));
        table_cell(table, "-");
    }
    table_cell(table, "%s", sizes);
    table_cell(table, "%s", describe_quant(json_object_get(row, "sizes")));
    table_cell(table, "%s", kernels);
    if (reason && !json_object_get(reasons, reason))
        json_object_set_new(reasons, reason, json_integer(json_object_size(reasons) + 1));
    const char *flags = json_get_string(row, "serve_flags", "-");
    if (reason)
        table_cell(table, "no [%" PRId64 "]", json_get_int(reasons, reason, 0));
    else if (json_object_get(row, "serve_variable"))
        table_cell(table, "%s, with %s", flags, json_get_string(row, "serve_variable", ""));
    else
        table_cell(table, "%s", *flags ? flags : "by default");
    free(sizes);
    free(kernels);
}

static void print_totals(const json_t *targets) {
    size_t index, position;
    json_t *job, *problem;
    json_array_foreach (json_object_get(targets, "jobs"), index, job) {
        const json_t *problems = json_object_get(job, "problems");
        size_t cells = 0, count = json_array_size(problems);
        json_array_foreach (problems, position, problem)
            cells += json_array_size(json_object_get(problem, "batches"));
        printf("%s: %zu problem%s, %zu cell%s\n", json_get_string(job, "kernel", ""), count,
               count == 1 ? "" : "s", cells, cells == 1 ? "" : "s");
    }
    if (!json_array_size(json_object_get(targets, "jobs")))
        printf("Nothing would be tuned.\n");
    json_array_foreach (json_object_get(targets, "traffic"), index, job)
        printf("%s%" PRId64 " at M=%" PRId64 "%s",
               index ? ", " : "Steps in the traffic: ", json_get_int(job, "steps", 0),
               json_get_int(job, "M", 0),
               index + 1 == json_array_size(json_object_get(targets, "traffic")) ? "\n" : "");
    char *devices = join(json_object_get(targets, "device_names"), ", ", "");
    if (*devices)
        printf("Device in the log: %s\n", devices);
    free(devices);
}

static void print_table(const json_t *targets) {
    struct table *table =
        table_new("model|>tp|layer|>count|shape|quant|kernel|vLLM reaches Triton");
    json_t *reasons = json_object(), *item;
    size_t index;
    json_array_foreach (json_object_get(targets, "layers"), index, item)
        add_row(table, item, reasons);
    table_finish(table, stdout);
    printf("\n");
    const char *reason;
    json_object_foreach (reasons, reason, item)
        printf("[%" JSON_INTEGER_FORMAT "] %s\n", json_integer_value(item), reason);
    json_decref(reasons);
    print_totals(targets);
}

static bool run(const struct options *options, struct error *error) {
    json_t *targets = targets_survey(options, error);
    if (!targets)
        return false;
    if (options_given(options, "json"))
        print_json(targets);
    else
        print_table(targets);
    json_decref(targets);
    return true;
}

const struct command command_shapes = {
    .name = "shapes",
    .section = SECTION_BRING_UP,
    .place = 2,
    .common = {.obeyed = "json", .without_effect = SESSION_FLAGS "|device|channel"},
    .summary = "list what would be tuned, and whether vLLM can use it",
    .arguments = "[-- VLLM_SERVE_FLAGS]",
    .passes_on = true,
    .example = "shapes --model deepseek-v3 --tp 8",
    .tables = {target_options},
    .run = run,
};
