/* The plugin's tables: for one dense shape, the implementation at each batch size. A table holds
 * only where it was timed, so it is never imported, merged or edited, and has a checksum. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/kernel/race.h"
#include "engine/vllm/flat.h"
#include "engine/vllm/name.h"

#include <glib.h>

enum {
    TABLE_FORMAT = 1
};

static char *file_name(const char *kernel, const json_t *problem, const char *device,
                       struct error *error) {
    (void)kernel;
    bool blocks = json_object_get(problem, "block_n");
    struct text name = {0};
    text_printf(&name, "choices=%s", blocks ? "fp8" : "int8");
    bool ok = name_add_size(&name, ",N=", problem, "N", error) &&
              name_add_size(&name, ",K=", problem, "K", error) &&
              (!blocks || name_add_block(&name, problem, error));
    text_printf(&name, ",dtype=%s,device_name=%s", json_get_string(problem, "dtype", ""), device);
    return name_finish(&name, ok);
}

static json_t *name_problem(const struct file_name *name, struct error *error) {
    (void)name;
    error_set(error, ERROR_INPUT,
              "the plugin's choices hold only where they were timed; `tunefleet tune --plugin` "
              "makes them");
    return NULL;
}

/* It adds no entry, so that none is ever carried into another table. */
static void read_file(struct config_file *file, json_t *content) {
    json_t *rest = json_copy(content), *entry;
    json_object_del(rest, "checksum");
    hash_json(rest, file->checksum);
    json_decref(rest);
    if (!text_equal(file->checksum, json_get_string(content, "checksum", NULL)))
        config_file_report(file, SEVERITY_ERROR, "checksum", -1,
                           "the content does not match its checksum, so the plugin stands aside; "
                           "export it again");
    size_t i;
    json_array_foreach (json_object_get(content, "entries"), i, entry) {
        const json_t *choice = json_object_get(entry, "choice");
        file->replaces_stock |= json_object_size(choice) > 1 ||
                                !text_equal(json_get_string(choice, "implementation", ""), "stock");
    }
}

static char *render(const struct file_entry *entries, size_t count, const json_t *notes) {
    json_t *list = json_array();
    for (const struct file_entry *entry = entries; entry < entries + count; entry++)
        json_array_append_new(list, json_pack("{sI sI sO}", "from",
                                              (json_int_t)race_smallest_batch(entry->batch), "to",
                                              (json_int_t)entry->batch, "choice", entry->config));
    json_t *table = json_pack("{si sO? sO? sO? si so}", "format", TABLE_FORMAT, "problem",
                              count ? entries->problem : NULL, "environment",
                              json_object_get(notes, "environment"), "stock",
                              json_object_get(notes, "stock_kernel"), "alignment", RACE_ALIGNMENT,
                              "entries", list);
    char checksum[HASH_TEXT_SIZE];
    hash_json(table, checksum);
    json_object_set_new(table, "checksum", json_string(checksum));
    g_autofree char *body = json_dumps(table, JSON_INDENT(1) | JSON_SORT_KEYS | JSON_ENSURE_ASCII);
    json_decref(table);
    return xasprintf("%s\n", body);
}

#define CHOICES                                                                                    \
    .kind = "dense", .layers = "dense layers", .in_plugin = true, .file_name = file_name,          \
    .parse_name = name_parse_last_device, .name_problem = name_problem, .keys = flat_keys,         \
    .read = read_file, .render = render

extern const struct layout layout_dense;

const struct layout layout_fp8_choices = {
    .id = "vllm-fp8-choices",
    .kernel = "vllm-fp8-choice",
    .plugin_kernel = "triton-fp8-gemm",
    .replaces = &layout_dense,
    .pattern = "choices=fp8,*.json",
    CHOICES,
};

const struct layout layout_int8_choices = {
    .id = "vllm-int8-choices",
    .kernel = "vllm-int8-choice",
    .plugin_kernel = "vllm-int8-gemm",
    .pattern = "choices=int8,*.json",
    CHOICES,
};
