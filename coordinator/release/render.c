#include "coordinator/release/render.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

static const char *const UPSTREAM_ORDER[] = {
    "BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M",         "SPLIT_K",
    "num_warps",    "num_stages",   "waves_per_eu", "matrix_instr_nonkdim", "kpack",
};

static int compare_keys(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

json_t *render_config(const json_t *config) {
    json_t *ordered = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(UPSTREAM_ORDER); i++)
        if (json_object_get(config, UPSTREAM_ORDER[i]))
            json_object_set(ordered, UPSTREAM_ORDER[i], json_object_get(config, UPSTREAM_ORDER[i]));
    const char **keys = xcalloc(json_object_size(config) + 1, sizeof *keys);
    size_t count = 0;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)config, key, value)
        keys[count++] = key;
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        json_object_set(ordered, keys[i], json_object_get(config, keys[i]));
    free(keys);
    return ordered;
}

json_t *render_notes(const json_t *problem, const json_t *leader) {
    if (leader)
        return json_deep_copy(json_object_get(leader, "notes"));
    /* The launcher of grouped int4 and int8 experts is the only one that does not supply it. */
    return text_is_choice(json_get_string(problem, "quant", ""), "w4a16|w8a16")
               ? json_pack("{s{si}}", "entry_keys", "SPLIT_K", 1)
               : json_object();
}

static int compare_batches(const void *left, const void *right) {
    int64_t a = json_get_int(*(const json_t *const *)left, "batch", 0);
    int64_t b = json_get_int(*(const json_t *const *)right, "batch", 0);
    return (a > b) - (a < b);
}

char *render_file(const json_t *entries, const json_t *notes) {
    size_t count = json_array_size(entries);
    const json_t **sorted = xcalloc(count + 1, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(entries, i);
    /* Halfway between two keys, vLLM takes the one that comes first. */
    qsort(sorted, count, sizeof *sorted, compare_batches);

    json_t *file = render_config(json_object_get(notes, "file_keys"));
    for (size_t i = 0; i < count; i++) {
        json_t *config = json_deep_copy(json_object_get(sorted[i], "config"));
        json_object_update_missing(config, json_object_get(notes, "entry_keys"));
        json_set_by_id(file, json_get_int(sorted[i], "batch", 0), render_config(config));
        json_decref(config);
    }
    char *body = json_dumps(file, JSON_INDENT(4) | JSON_ENSURE_ASCII);
    char *content = xasprintf("%s\n", body);
    free(body);
    json_decref(file);
    free(sorted);
    return content;
}

char *render_merged(const json_t *own, const json_t *others, json_t *added) {
    json_t *entries = json_array(), *file_keys = json_object(), *entry_keys = json_object(), *value;
    const char *key;
    json_object_foreach ((json_t *)own, key, value) {
        if (!json_is_object(value)) {
            json_object_set(file_keys, key, value);
            continue;
        }
        json_array_append_new(entries, json_pack("{ss sO}", "batch", key, "config", value));
        if (json_object_get(value, "SPLIT_K"))
            json_object_set(entry_keys, "SPLIT_K", json_object_get(value, "SPLIT_K"));
    }
    size_t i;
    json_array_foreach (others, i, value) {
        char *batch = json_compact(json_object_get(value, "batch"));
        if (!json_object_get(own, batch)) {
            json_array_append(entries, value);
            json_array_append(added, json_object_get(value, "batch"));
        }
        free(batch);
    }
    json_t *notes = json_pack("{so so}", "file_keys", file_keys, "entry_keys", entry_keys);
    char *content = render_file(entries, notes);
    json_decref(notes);
    json_decref(entries);
    return content;
}
