#include "cli/export/manifest.h"

#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/release/release_json.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MANIFEST_VERSION = 1
};

json_t *manifest_read(const char *folder, struct error *error) {
    char *path = xasprintf("%s/" MANIFEST_NAME, folder);
    json_t *manifest = file_exists(path) ? json_read_file(path, error)
                                         : json_pack("{si s{} s{}}", "manifest_version",
                                                     MANIFEST_VERSION, "files", "environments");
    if (manifest && (json_get_int(manifest, "manifest_version", 0) != MANIFEST_VERSION ||
                     !json_is_object(json_object_get(manifest, "files")) ||
                     !json_is_object(json_object_get(manifest, "environments")))) {
        error_set(error, ERROR_INPUT, "%s is not a manifest of version %d", path, MANIFEST_VERSION);
        json_decref(manifest);
        manifest = NULL;
    }
    if (!manifest)
        error_prefix(error, "remove the folder's manifest, or choose another folder");
    free(path);
    return manifest;
}

static json_t *describe_entry(const struct release *release, const struct release_entry *entry) {
    static const char *const keys[] = {
        "batch",    "measured", "origin",           "campaign",     "task",       "time_us",
        "low_us",   "high_us",  "default_us",       "vendor_us",    "shipped_us", "error",
        "eager_us", "complete", "default_eager_us", "ragged_batch", NULL};
    json_t *whole = release_entry_json(entry), *described = json_pick(whole, keys);
    json_decref(whole);
    const struct release_environment *environment = release_environment(release, entry);
    if (environment)
        json_object_set_new(described, "environment", json_text(environment->fingerprint));
    static const char *const notes[] = {"caveat", "vllm_version", NULL};
    json_object_update_new(described, json_pick(entry->notes, notes));
    return described;
}

static json_t *describe_release(const struct release_heading *heading) {
    return json_pack("{sI ss ss}", "release", (json_int_t)heading->release, "device_model",
                     heading->device_model, "channel", heading->channel);
}

json_t *manifest_record(const struct release *release, const struct release_file *file,
                        const char *content) {
    const struct release_shape *shape = file->shapes[0];
    json_t *record = describe_release(&release->heading), *entries = json_array();
    for (size_t i = 0; i < shape->entry_count; i++)
        if (shape->entries[i].in_file)
            json_array_append_new(entries, describe_entry(release, &shape->entries[i]));
    char hash[HASH_TEXT_SIZE];
    hash_bytes(content, strlen(content), hash);
    json_object_update_new(record,
                           json_pack("{ss sO sb ss ss so}", "kernel", shape->kernel, "problem",
                                     shape->problem, "simulated", shape->simulated, "database",
                                     release->origin, "blake2b_128", hash, "entries", entries));
    return record;
}

bool manifest_describes(const json_t *record, const char *bytes, size_t length) {
    char hash[HASH_TEXT_SIZE];
    hash_bytes(bytes, length, hash);
    return text_equal(hash, json_get_string(record, "blake2b_128", NULL));
}

/* Keeps those that an entry names. */
static void update_environments(json_t *manifest, const struct release *release) {
    json_t *known = json_object_get(manifest, "environments"), *used = json_object(), *item, *entry;
    const char *key;
    for (size_t i = 0; i < release->environment_count; i++) {
        json_t *lasting = json_copy(release->environments[i].description);
        json_object_del(lasting, "fingerprint");
        json_object_set_new(known, release->environments[i].fingerprint, lasting);
    }
    size_t i;
    json_object_foreach (json_object_get(manifest, "files"), key, item) {
        json_array_foreach (json_object_get(item, "entries"), i, entry) {
            const char *fingerprint = json_get_string(entry, "environment", NULL);
            if (fingerprint && json_object_get(known, fingerprint))
                json_object_set(used, fingerprint, json_object_get(known, fingerprint));
        }
    }
    json_object_set_new(manifest, "environments", used);
}

bool manifest_write(const char *folder, json_t *manifest, const struct release *release,
                    struct error *error) {
    json_object_update_new(manifest, describe_release(&release->heading));
    json_object_set_new(manifest, "created_at", json_text(release->heading.created_at));
    update_environments(manifest, release);
    char *path = xasprintf("%s/" MANIFEST_NAME, folder);
    bool ok = true;
    if (json_object_size(json_object_get(manifest, "files"))) {
        char *body = json_dumps(manifest, JSON_INDENT(1) | JSON_SORT_KEYS | JSON_REAL_PRECISION(7));
        char *content = xasprintf("%s\n", body);
        ok = file_write_atomic(path, content, strlen(content), 0644, error);
        free(content);
        free(body);
    } else {
        unlink(path);
    }
    free(path);
    return ok;
}
