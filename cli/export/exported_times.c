#include "cli/export/exported_times.h"

#include "common/base/json.h"

#include <glib.h>

static json_t *source_of(const struct manifest *manifest, const struct manifest_record *record,
                         const json_t *entry) {
    const json_t *environment =
        json_object_get(manifest->environments, json_get_string(entry, "environment", ""));
    g_autofree char *toolchain = json_describe(json_object_get(environment, "toolchain"));
    g_autofree char *text =
        g_strdup_printf("release %lld of database %.8s, on %.100s with driver %.100s %.300s",
                        (long long)record->release, record->database ? record->database : "?",
                        json_get_string(environment, "device_model", "?"),
                        json_get_string(environment, "driver", "?"), toolchain);
    return json_text(g_strchomp(text));
}

json_t *exported_times(const struct manifest *manifest, const char *name,
                       const struct text *content) {
    static const char *const place[] = {"problem", "batch", NULL};
    static const char *const figures[] = {"time_us", "default_us", "source", NULL};
    struct manifest_record record;
    if (!manifest_find(manifest, name, &record) || !manifest_describes(&record, content) ||
        record.simulated)
        return NULL;
    json_t *all = json_array(), *entry;
    size_t i;
    json_array_foreach (record.entries, i, entry) {
        /* An entry that was imported there too keeps its first source. */
        const json_t *earlier = json_object_get(entry, "imported");
        json_t *times = json_pick(entry, place);
        json_object_update_new(times, json_pick(earlier ? earlier : entry, figures));
        if (!earlier)
            json_object_set_new(times, "source", source_of(manifest, &record, entry));
        json_array_append_new(all, times);
    }
    return all;
}
