#include "cli/export/manifest.h"

#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "coordinator/release/compose.h"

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

static json_t *describe_entry(const json_t *entry, const json_t *view) {
    static const char *const keys[] = {
        "batch",    "measured", "origin",           "campaign",     "task",       "time_us",
        "low_us",   "high_us",  "default_us",       "vendor_us",    "shipped_us", "error",
        "eager_us", "complete", "default_eager_us", "ragged_batch", NULL};
    json_t *described = json_pick(entry, keys);
    const json_t *environment = entry_environment(entry, json_object_get(view, "environments"));
    if (environment)
        json_object_set(described, "environment", json_object_get(environment, "fingerprint"));
    static const char *const notes[] = {"caveat", "vllm_version", NULL};
    json_object_update_new(described, json_pick(json_object_get(entry, "notes"), notes));
    return described;
}

json_t *manifest_record(const json_t *view, const json_t *file, const char *content) {
    static const char *const of_release[] = {"release", "device_model", "channel", NULL};
    static const char *const of_file[] = {"kernel", "problem", "simulated", NULL};
    json_t *record = json_pick(view, of_release), *entries = json_array(), *entry;
    json_object_update_new(record, json_pick(file, of_file));
    size_t i;
    json_array_foreach (json_object_get(file, "entries"), i, entry)
        if (json_get_bool(entry, "in_file"))
            json_array_append_new(entries, describe_entry(entry, view));
    char hash[HASH_TEXT_SIZE];
    hash_bytes(content, strlen(content), hash);
    json_object_update_new(record,
                           json_pack("{sO ss so}", "database", json_object_get(view, "origin"),
                                     "blake2b_128", hash, "entries", entries));
    return record;
}

bool manifest_describes(const json_t *record, const char *bytes, size_t length) {
    char hash[HASH_TEXT_SIZE];
    hash_bytes(bytes, length, hash);
    return text_equal(hash, json_get_string(record, "blake2b_128", NULL));
}

/* Keeps those that an entry names. */
static void update_environments(json_t *manifest, const json_t *view) {
    json_t *known = json_object_get(manifest, "environments"), *used = json_object(), *item, *entry;
    const char *key;
    json_object_foreach (json_object_get(view, "environments"), key, item) {
        json_t *lasting = json_copy(item);
        json_object_del(lasting, "stale");
        json_object_del(lasting, "fingerprint");
        json_object_set_new(known, json_get_string(item, "fingerprint", ""), lasting);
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

bool manifest_write(const char *folder, json_t *manifest, const json_t *view, struct error *error) {
    static const char *const keys[] = {"release", "device_model", "channel", "created_at", NULL};
    json_object_update_new(manifest, json_pick(view, keys));
    update_environments(manifest, view);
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
