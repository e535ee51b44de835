#include "cli/report/report.h"

#include "cli/export/suggest.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "engine/layout.h"

#include <stdlib.h>

/* Cells share a binary where kernel, config and specialisation are the same. A shape may be NULL.
 */
static int64_t count_binaries(const struct release_shape *const *shapes, size_t count,
                              bool of_default) {
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    int64_t binaries = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; shapes[i] && j < shapes[i]->entry_count; j++) {
            const struct release_entry *entry = &shapes[i]->entries[j];
            const struct config *config = of_default ? entry->default_config : entry->config;
            if (entry->in_file && entry->measured && config &&
                g_hash_table_add(seen, xasprintf("%s %s %s", shapes[i]->kernel, config->text,
                                                 entry->specialisation)))
                binaries += entry->binaries;
        }
    }
    return binaries;
}

/* Once a layer lacks a time, its sum stays 0. */
static void add_time(double *sum, double time_us, int64_t layers, bool first) {
    *sum = time_us > 0 && (first || *sum > 0) ? *sum + time_us * (double)layers : 0;
}

static struct release_entry sum_layers(const json_t *layers,
                                       const struct release_shape *const *shapes, int64_t batch) {
    struct release_entry total = {.batch = batch};
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const struct release_entry *entry = shape_entry(shapes[i], batch);
        if (!entry || !entry->measured || !entry->in_file)
            return (struct release_entry){0};
        int64_t count = json_get_int(json_array_get(layers, i), "count", 1);
        add_time(&total.default_us, entry->default_us, count, i == 0);
        add_time(&total.time_us, entry->time_us, count, i == 0);
        add_time(&total.vendor_us, entry->vendor_us, count, i == 0);
        add_time(&total.default_eager_us, entry->default_eager_us, count, i == 0);
        add_time(&total.eager_us, entry->eager_us, count, i == 0);
    }
    return total;
}

static const struct layout *layout_of_layer(const json_t *layer) {
    return layout_earned_by(json_get_string(layer, "kernel", ""));
}

static bool has_served_twin(const json_t *layers, const json_t *layer) {
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const struct layout *layout = layout_of_layer(json_array_get(layers, i));
        if (layout && !layout->in_plugin && json_agree(layer, json_array_get(layers, i), "layer"))
            return true;
    }
    return false;
}

/* A layer may have been tuned with vLLM's kernel, with another and in a race, which must not add
 * up. */
static json_t *layers_to_sum(const json_t *model) {
    json_t *all = json_object_get(model, "layers"), *chosen = json_array(), *layer;
    size_t i;
    json_array_foreach (all, i, layer) {
        const struct layout *layout = layout_of_layer(layer);
        if (layout && !(layout->in_plugin && has_served_twin(all, layer)))
            json_array_append(chosen, layer);
    }
    if (json_array_size(chosen) == 0)
        json_array_extend(chosen, all);
    return chosen;
}

static const char *serve_command(const json_t *model, bool tuned, struct arena *arena) {
    struct text command = {0};
    suggest_serve(&command, model, tuned);
    return arena_keep(arena, text_take(&command), free);
}

static const char *benchmark_command(const json_t *model, struct arena *arena) {
    struct text command = {0};
    text_printf(&command, "vllm bench serve --model ");
    suggest_model(&command, model);
    text_printf(&command, " --dataset-name random --random-input-len 1024 --random-output-len 256 "
                          "--num-prompts 200 --max-concurrency 16 --ignore-eos");
    return arena_keep(arena, text_take(&command), free);
}

static struct report_model describe_model(const json_t *model, const struct release *release,
                                          struct arena *arena) {
    bool reaches = json_array_size(json_object_get(model, "serve_flags"));
    struct report_model described = {
        .name = json_get_string(model, "name", ""),
        .tp = json_get_int(model, "tp", 1),
        .ep = json_get_bool(model, "ep"),
        .layers = arena_json(arena, layers_to_sum(model)),
        .serve_stock = serve_command(model, false, arena),
        .serve_tuned = reaches ? serve_command(model, true, arena) : NULL,
        .benchmark = benchmark_command(model, arena),
    };
    size_t i, count = json_array_size(described.layers);
    const struct release_shape **shapes = arena_array(arena, count, sizeof *shapes);
    json_t *layer;
    json_array_foreach (described.layers, i, layer)
        shapes[i] = release_find_shape(release, json_get_string(layer, "kernel", ""),
                                       json_object_get(layer, "problem"));
    described.binaries = count_binaries(shapes, count, false);
    for (i = 0; count && shapes[0] && i < shapes[0]->entry_count; i++) {
        struct release_entry total =
            sum_layers(described.layers, shapes, shapes[0]->entries[i].batch);
        if (total.time_us > 0)
            *ARRAY_APPEND(described.forward_pass, described.batch_count) = total;
    }
    arena_keep(arena, described.forward_pass, free);
    return described;
}

static void add_environments(struct report *report, const struct release_shape *shape) {
    for (size_t i = 0; i < shape->entry_count; i++) {
        const void *environment =
            release_environment(report->selection->release, &shape->entries[i]);
        if (environment && shape->entries[i].in_file &&
            !g_ptr_array_find(report->environments, environment, NULL))
            g_ptr_array_add(report->environments, (void *)environment);
    }
}

void report_make(struct report *report, const struct selection *selection) {
    *report = (struct report){selection, .environments = g_ptr_array_new()};
    struct arena *arena = &report->arena;
    const struct release_shape **shapes = selection->shapes;
    size_t count = selection->shape_count;
    report->figures = arena_array(arena, count, sizeof *report->figures);
    for (size_t i = 0; i < count; i++) {
        report->figures[i] = figures_of(&shapes[i], 1, arena);
        report->simulated |= shapes[i]->simulated;
        report->for_vllm |= layout_is_served(layout_find(shapes[i]->file->layout));
        add_environments(report, shapes[i]);
    }
    report->overall = figures_of(shapes, count, arena);
    report->binaries = count_binaries(shapes, count, false);
    report->default_binaries = count_binaries(shapes, count, true);
    report->model_count = json_array_size(selection->models);
    report->models = arena_array(arena, report->model_count, sizeof *report->models);
    for (size_t i = 0; i < report->model_count; i++)
        report->models[i] =
            describe_model(json_array_get(selection->models, i), selection->release, arena);
}

void report_free(struct report *report) {
    g_ptr_array_unref(report->environments);
    arena_clear(&report->arena);
}
