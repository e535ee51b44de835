#include "cli/report/report.h"

#include "cli/export/figures.h"
#include "cli/export/naming.h"
#include "cli/export/pasting.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "coordinator/release/compose.h"

#include <stdlib.h>

static const char *const TIMES[] = {"default_us", "time_us", "vendor_us", "default_eager_us",
                                    "eager_us"};

static void add_ratio(json_t *object, const char *key, double above, double below) {
    json_object_set_new(object, key,
                        above > 0 && below > 0 ? json_real(above / below) : json_null());
}

static void add_speedup(json_t *row) {
    add_ratio(row, "speedup", json_get_real(row, "default_us", 0),
              json_get_real(row, "time_us", 0));
    add_ratio(row, "eager_speedup", json_get_real(row, "default_eager_us", 0),
              json_get_real(row, "eager_us", 0));
}

static json_t *describe_entry(const json_t *entry) {
    static const char *const keys[] = {
        "batch",    "config",           "measured",  "origin",           "time_us",    "low_us",
        "high_us",  "default_us",       "vendor_us", "vendor_wins",      "shipped_us", "error",
        "eager_us", "default_eager_us", "stale",     "launch_hides_gain"};
    json_t *row = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (json_object_get(entry, keys[i]))
            json_object_set(row, keys[i], json_object_get(entry, keys[i]));
    double time_us = json_get_real(entry, "time_us", 0);
    add_speedup(row);
    add_ratio(row, "shipped_speedup", json_get_real(entry, "shipped_us", 0), time_us);
    add_ratio(row, "tflops", json_get_real(entry, "flops", 0) / 1e6, time_us);
    add_ratio(row, "gb_per_s", json_get_real(entry, "bytes", 0) / 1e3, time_us);
    return row;
}

static json_t *describe_file(const json_t *file, const json_t *view, json_t *environments) {
    json_t *rows = json_array(), *entry;
    size_t i;
    json_array_foreach (json_object_get(file, "entries"), i, entry) {
        if (!json_get_bool(entry, "in_file"))
            continue;
        json_array_append_new(rows, describe_entry(entry));
        json_t *environment = entry_environment(entry, json_object_get(view, "environments"));
        if (environment)
            json_object_set(environments, json_get_string(environment, "fingerprint", ""),
                            environment);
    }
    json_t *described =
        json_pack("{sO sO sO sO sO}", "kernel", json_object_get(file, "kernel"), "problem",
                  json_object_get(file, "problem"), "shape", json_object_get(file, "shape"), "name",
                  json_object_get(file, "name"), "simulated", json_object_get(file, "simulated"));
    json_object_update_new(described, figures_of_file(file));
    json_object_set_new(described, "entries", rows);
    return described;
}

/* Cells share a binary where kernel, config and specialisation are the same. */
static json_int_t count_binaries(const json_t *files, const char *which_config) {
    json_t *seen = json_object(), *file, *entry;
    json_int_t count = 0;
    size_t i, j;
    json_array_foreach (files, i, file) {
        json_array_foreach (json_object_get(file, "entries"), j, entry) {
            if (!json_get_bool(entry, "in_file") || !json_get_bool(entry, "measured"))
                continue;
            json_t *identity = json_pack("[O O? O?]", json_object_get(file, "kernel"),
                                         json_object_get(entry, which_config),
                                         json_object_get(entry, "specialisation"));
            char *key = json_canonical(identity);
            if (json_object_get(entry, which_config) && !json_object_get(seen, key))
                count += json_get_int(entry, "binaries", 1);
            json_object_set_new(seen, key, json_true());
            free(key);
            json_decref(identity);
        }
    }
    json_decref(seen);
    return count;
}

static const json_t *measured_at(const json_t *file, const json_t *batch) {
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(file, "entries"), i, entry)
        if (json_equal(json_object_get(entry, "batch"), batch) &&
            json_get_bool(entry, "measured") && json_get_bool(entry, "in_file"))
            return entry;
    return NULL;
}

/* A time is null unless every layer has it. */
static json_t *sum_layers(const json_t *layers, const json_t *files, json_t *batch) {
    json_t *total = json_pack("{sO}", "batch", batch);
    for (size_t time = 0; time < ARRAY_LENGTH(TIMES); time++) {
        double sum = 0;
        bool whole = true;
        for (size_t i = 0; i < json_array_size(layers); i++) {
            double one =
                json_get_real(measured_at(json_array_get(files, i), batch), TIMES[time], 0);
            whole &= one > 0;
            sum += one * (double)json_get_int(json_array_get(layers, i), "count", 1);
        }
        json_object_set_new(total, TIMES[time], whole ? json_real(sum) : json_null());
    }
    add_speedup(total);
    return total;
}

/* A layer may have been tuned with vLLM's kernel and with another, which must not add up. */
static json_t *layers_to_sum(const json_t *model) {
    json_t *of_vllm = json_array(), *others = json_array(), *layer;
    size_t i;
    json_array_foreach (json_object_get(model, "layers"), i, layer)
        json_array_append(text_starts_with(json_get_string(layer, "kernel", ""), "vllm-") ? of_vllm
                                                                                          : others,
                          layer);
    if (json_array_size(of_vllm) == 0)
        json_array_extend(of_vllm, others);
    json_decref(others);
    return of_vllm;
}

static json_t *forward_pass(const json_t *layers, const json_t *files) {
    json_t *totals = json_array(), *entry;
    size_t i;
    json_array_foreach (json_object_get(json_array_get(files, 0), "entries"), i, entry) {
        json_t *total = sum_layers(layers, files, json_object_get(entry, "batch"));
        if (json_is_number(json_object_get(total, "time_us")))
            json_array_append(totals, total);
        json_decref(total);
    }
    return totals;
}

static json_t *serve_command(const json_t *model, bool tuned) {
    struct text command = {0};
    pasting_add_serve(&command, model, tuned);
    json_t *string = json_text(command.data);
    text_free(&command);
    return string;
}

static json_t *benchmark_command(const json_t *model) {
    struct text command = {0};
    text_printf(&command, "vllm bench serve --model ");
    pasting_add_model(&command, model);
    text_printf(&command, " --dataset-name random --random-input-len 1024 --random-output-len 256 "
                          "--num-prompts 200 --max-concurrency 16 --ignore-eos");
    json_t *string = json_text(command.data);
    text_free(&command);
    return string;
}

static json_t *describe_model(const json_t *model, const json_t *view) {
    json_t *layers = layers_to_sum(model), *files = json_array(), *layer;
    size_t i;
    json_array_foreach (layers, i, layer) {
        json_t *file = selection_find(view, layer);
        json_array_append(files, file ? file : json_null());
    }
    json_t *described =
        json_pack("{sO sI sb sO so sI}", "name", json_object_get(model, "name"), "tp",
                  (json_int_t)json_get_int(model, "tp", 1), "ep", json_get_bool(model, "ep"),
                  "layers", layers, "forward_pass", forward_pass(layers, files), "binaries",
                  count_binaries(files, "config"));
    bool reaches = json_array_size(json_object_get(model, "serve_flags"));
    json_object_set_new(described, "serve_stock", serve_command(model, false));
    json_object_set_new(described, "serve_tuned",
                        reaches ? serve_command(model, true) : json_null());
    json_object_set_new(described, "benchmark", benchmark_command(model));
    json_decref(files);
    json_decref(layers);
    return described;
}

json_t *report_new(const struct selection *selection) {
    const json_t *view = selection->view;
    json_t *files = json_array(), *models = json_array(), *environments = json_object(), *item;
    bool simulated = false, for_vllm = false;
    size_t i;
    json_array_foreach (selection->files, i, item) {
        json_array_append_new(files, describe_file(item, view, environments));
        simulated |= json_get_bool(item, "simulated");
        for_vllm |= naming_is_for_vllm(json_get_string(item, "name", ""));
    }
    json_array_foreach (selection->models, i, item)
        json_array_append_new(models, describe_model(item, view));
    json_t *report = json_pack(
        "{sO sO sO sO sb sb so sI sI}", "release", json_object_get(view, "release"), "device_model",
        json_object_get(view, "device_model"), "channel", json_object_get(view, "channel"),
        "created_at", json_object_get(view, "created_at"), "simulated", simulated, "for_vllm",
        for_vllm, "overall", figures_of_files(selection->files), "binaries",
        count_binaries(selection->files, "config"), "default_binaries",
        count_binaries(selection->files, "default_config"));
    json_object_update_new(report, json_pack("{so so so sO sO}", "models", models, "files", files,
                                             "environments", environments, "missing",
                                             selection->missing, "stale", selection->stale));
    return report;
}
