#include "engine/vllm/lora_experts.h"

#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "engine/config_file.h"
#include "engine/vllm/lora.h"

#include <inttypes.h>

enum {
    WIDEST_TILE = 256,         /* a larger rank clamps no tile */
    GROUPED_FROM_TOKENS = 129, /* for each expert; then the default groups its tiles */
};

/* No server has room for 0 adapters. As the only key it serves all, and marks the file as ours. */
static const char OPENING[] = "{\"0\": {";

extern const struct layout layout_moe;

struct experts {
    int64_t count, width, hidden;
    struct config_file shipped; /* has no entries if vLLM ships none */
};

struct writer {
    struct experts *layers;
    size_t count;
    bool rocm, shrinks;
    struct text text;
};

/* vLLM 0.35's default for 16-bit experts. `layer` is NULL for one that is not known. */
static json_t *default_of(const struct writer *writer, const struct experts *layer, int64_t batch) {
    bool grouped = layer && batch >= GROUPED_FROM_TOKENS * layer->count;
    int tile_m = batch <= 32 ? 16 : batch <= 96 ? 32 : batch <= 512 ? 64 : 128;
    int stages = writer->rocm ? 2 : batch <= 32 ? 4 : 3;
    return json_pack("{si si si si si si}", "BLOCK_SIZE_M", tile_m, "BLOCK_SIZE_N",
                     batch <= 64 ? 64 : 128, "BLOCK_SIZE_K", batch <= 64 ? 128 : 64, "GROUP_SIZE_M",
                     grouped ? 16 : 1, "num_warps", batch <= 128 ? 4 : 8, "num_stages", stages);
}

static GArray *batch_keys(const struct writer *writer) {
    static const int64_t borders[] = {32, 64, 96, 128, 512};
    GArray *keys = g_array_new(false, false, sizeof(int64_t));
    for (size_t i = 0; i < ARRAY_LENGTH(borders); i++)
        lora_add_border(keys, borders[i]);
    for (const struct experts *layer = writer->layers; layer < writer->layers + writer->count;
         layer++) {
        const struct file_entry *entries = layer->shipped.entries;
        lora_add_border(keys, GROUPED_FROM_TOKENS * layer->count - 1);
        for (size_t i = 1; i < layer->shipped.entry_count; i++)
            lora_add_border(keys, (entries[i - 1].batch + entries[i].batch) / 2);
    }
    lora_sort_keys(keys);
    return keys;
}

static json_t *entry_of(const struct writer *writer, const struct experts *layer, int64_t batch,
                        int64_t rank) {
    const struct file_entry *shipped = layer
                                           ? layout_look_up(&layout_moe, layer->shipped.entries,
                                                            layer->shipped.entry_count, NULL, batch)
                                           : NULL;
    json_t *base = shipped ? json_incref(shipped->config) : default_of(writer, layer, batch);
    json_int_t n = json_get_int(base, "BLOCK_SIZE_N", 64),
               k = json_get_int(base, "BLOCK_SIZE_K", 32);
    json_t *entry = json_pack(
        "{sO* sI sI sO* sO* sO* si}", "block_m", json_object_get(base, "BLOCK_SIZE_M"), "block_n",
        writer->shrinks ? MIN(n, rank) : n, "block_k", writer->shrinks ? k : MAX(16, MIN(k, rank)),
        "group_size_m", json_object_get(base, "GROUP_SIZE_M"), "num_warps",
        json_object_get(base, "num_warps"), "num_stages", json_object_get(base, "num_stages"),
        "split_k", 1);
    json_decref(base);
    return entry;
}

/* By hidden size, then by width. The widths on either side of a layer's get the plain default. */
static json_t *layers_at(const struct writer *writer, int64_t batch, int64_t rank) {
    json_t *by_hidden = json_object();
    for (const struct experts *layer = writer->layers; layer < writer->layers + writer->count;
         layer++) {
        if (!json_get_by_id(by_hidden, layer->hidden))
            json_set_by_id(by_hidden, layer->hidden, json_object());
        json_t *by_width = json_get_by_id(by_hidden, layer->hidden);
        for (int64_t width = layer->width - 1; width <= layer->width + 1; width++)
            if (width == layer->width || !json_get_by_id(by_width, width))
                json_set_by_id(by_width, width,
                               entry_of(writer, width == layer->width ? layer : NULL, batch, rank));
    }
    return by_hidden;
}

static void write_slices(struct writer *writer, int slices, const GArray *batches) {
    text_printf(&writer->text, "%s\n \"%d\": {", slices > 1 ? "," : "", slices);
    for (size_t i = 0; i < batches->len; i++) {
        int64_t batch = g_array_index(batches, int64_t, i);
        text_printf(&writer->text, "%s\n  \"%" PRId64 "\": {", i ? "," : "", batch);
        for (int64_t rank = 1; rank <= WIDEST_TILE; rank *= 2) {
            json_t *layers = layers_at(writer, batch, rank);
            g_autofree char *line = json_compact(layers);
            text_printf(&writer->text, "%s\n   \"%" PRId64 "\": %s", rank > 1 ? "," : "", rank,
                        line);
            json_decref(layers);
        }
        text_printf(&writer->text, "}");
    }
    text_printf(&writer->text, "}");
}

static void add_layer(struct writer *writer, json_t *sizes, const char *device,
                      const struct vllm_install *vllm) {
    struct experts *layer = ARRAY_APPEND(writer->layers, writer->count);
    *layer = (struct experts){json_get_int(sizes, "E", 1), json_get_int(sizes, "N", 1),
                              json_get_int(sizes, "hidden", 1)};
    /* vLLM takes N from the stored weights, and finds no file for the width of packed ones. */
    if (!vllm || json_get_bool(sizes, "packed"))
        return;
    struct error ignored;
    g_autofree char *folder = vllm_layout_folder(vllm, &layout_moe);
    g_autofree char *name = layout_file_name(&layout_moe, NULL, sizes, device, &ignored);
    g_autofree char *path = name ? xasprintf("%s/%s", folder, name) : NULL;
    if (path && !config_file_read(path, &layer->shipped, &ignored))
        layer->shipped = (struct config_file){0};
}

GHashTable *lora_experts_files(const json_t *models, const char *device,
                               const struct vllm_install *vllm) {
    static const char *const steps[] = {"w13_shrink", "w13_expand", "w2_shrink", "w2_expand"};
    struct writer writer = {.rocm = text_equal(card_backend(device), "rocm")};
    size_t i, j;
    json_t *model, *sizes;
    json_array_foreach (models, i, model)
        json_array_foreach (json_object_get(json_object_get(model, "lora"), "experts"), j, sizes)
            add_layer(&writer, sizes, device, vllm);
    GHashTable *files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GArray) batches = batch_keys(&writer);
    for (i = 0; writer.count && i < ARRAY_LENGTH(steps); i++) {
        struct error ignored;
        json_t *problem = json_pack("{ss}", "step", steps[i]);
        char *name = layout_file_name(&layout_lora_moe, NULL, problem, device, &ignored);
        json_decref(problem);
        if (!name)
            continue;
        writer.shrinks = text_ends_with(steps[i], "shrink");
        text_printf(&writer.text, "%s", OPENING);
        /* Gate and up are two slices, or one where they are stored together. */
        write_slices(&writer, 1, batches);
        write_slices(&writer, 2, batches);
        text_printf(&writer.text, "}}\n");
        g_hash_table_insert(files, name, text_take(&writer.text));
    }
    for (i = 0; i < writer.count; i++)
        config_file_free(&writer.layers[i].shipped);
    free(writer.layers);
    return files;
}
