#include "cli/export/provenance.h"

#include "common/base/json.h"
#include "common/release/release_json.h"

#include <string.h>

static json_t *describe_entry(const struct release *release, const struct release_entry *entry) {
    static const char *const keys[] = {
        "batch",    "measured", "origin",           "campaign",     "task",       "time_us",
        "low_us",   "high_us",  "default_us",       "vendor_us",    "shipped_us", "error",
        "eager_us", "complete", "default_eager_us", "ragged_batch", "imported",   NULL};
    json_t *whole = release_entry_json(entry), *described = json_pick(whole, keys);
    json_decref(whole);
    const struct release_environment *environment = release_environment(release, entry);
    if (environment)
        json_object_set_new(described, "environment", json_text(environment->fingerprint));
    static const char *const notes[] = {"caveat", "vllm_version", NULL};
    json_object_update_new(described, json_pick(entry->notes, notes));
    return described;
}

struct manifest_record provenance_of_file(const struct release *release,
                                          const struct release_file *file, const char *content,
                                          struct arena *arena) {
    json_t *entries = arena_json(arena, json_array());
    for (size_t i = 0; i < file->shape_count; i++) {
        const struct release_shape *shape = file->shapes[i];
        for (size_t j = 0; j < shape->entry_count; j++) {
            if (!shape->entries[j].in_file)
                continue;
            json_t *entry = describe_entry(release, &shape->entries[j]);
            if (file->shape_count > 1)
                json_object_set(entry, "problem", shape->problem);
            json_array_append_new(entries, entry);
        }
    }
    char hash[HASH_TEXT_SIZE];
    hash_bytes(content, strlen(content), hash);
    return (struct manifest_record){
        .kernel = file->shapes[0]->kernel,
        .problem = file->shapes[0]->problem,
        .simulated = file->shapes[0]->simulated,
        .release = release->heading.release,
        .device_model = release->heading.device_model,
        .channel = release->heading.channel,
        .database = release->origin,
        .blake2b_128 = arena_text(arena, hash),
        .entries = entries,
    };
}

/* Keeps the environments that an entry names. */
static void update_environments(struct manifest *manifest, const struct release *release) {
    json_t *known = json_copy(manifest->environments), *item, *entry;
    json_object_clear(manifest->environments);
    for (size_t i = 0; i < release->environment_count; i++) {
        json_t *lasting = json_copy(release->environments[i].description);
        json_object_del(lasting, "fingerprint");
        json_object_set_new(known, release->environments[i].fingerprint, lasting);
    }
    const char *name;
    size_t i;
    json_object_foreach (manifest->files, name, item) {
        struct manifest_record record;
        manifest_find(manifest, name, &record);
        json_array_foreach (record.entries, i, entry) {
            const char *fingerprint = json_get_string(entry, "environment", "");
            json_object_set(manifest->environments, fingerprint,
                            json_object_get(known, fingerprint));
        }
    }
    json_decref(known);
}

void provenance_of_folder(struct manifest *manifest, const struct release *release) {
    const struct release_heading *heading = &release->heading;
    json_object_update_new(manifest->document,
                           json_pack("{sI ss ss so}", "release", (json_int_t)heading->release,
                                     "device_model", heading->device_model, "channel",
                                     heading->channel, "created_at",
                                     json_text(heading->created_at)));
    update_environments(manifest, release);
}
