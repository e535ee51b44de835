#include "cli/export/merge.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "coordinator/release/held.h"
#include "engine/config_file.h"

#include <stdlib.h>

char *merge_explain_clash(const json_t *present, const json_t *wanted) {
    json_t *has = json_object(), *needs = json_object(), *value;
    const char *key;
    json_object_foreach ((json_t *)wanted, key, value) {
        json_t *other = json_object_get(present, key);
        if (other && !json_equal(value, other)) {
            json_object_set(has, key, other);
            json_object_set(needs, key, value);
        }
    }
    g_autofree char *old = json_describe(has), *new = json_describe(needs);
    json_decref(needs);
    json_decref(has);
    return xasprintf("it holds configs for %s, and those for %s have the same name", old, new);
}

char *merge_with_original(const struct named_file *named, const char *original,
                          struct batches *kept, struct error *error) {
    struct text bytes = {0};
    if (!file_read(original, config_file_limit(named->name), &bytes, error)) {
        text_free(&bytes);
        return NULL;
    }
    struct config_file other;
    config_file_parse(named->name, bytes.data, bytes.length, &other);
    if (other.errors)
        log_warning("the file that was there has errors, and entries that vLLM cannot use are not "
                    "kept; `tunefleet lint` names them. Its copy is %s",
                    original);
    size_t count;
    struct file_entry *entries = held_entries(named->file, &count);
    for (size_t i = 0, own = count; i < other.entry_count; i++) {
        size_t j = 0;
        while (j < own && !layout_same_place(named->layout, &entries[j], &other.entries[i]))
            j++;
        if (j == own && !other.entries[i].filler) {
            *ARRAY_APPEND(entries, count) = other.entries[i];
            *ARRAY_APPEND(kept->items, kept->count) = other.entries[i].batch;
        }
    }
    char *content = kept->count ? layout_render(named->layout, entries, count, named->file->notes)
                                : xstrdup(named->file->content);
    free(entries);
    config_file_free(&other);
    text_free(&bytes);
    return content;
}
