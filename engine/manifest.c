#include "engine/manifest.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/kernel/row.h"
#include "engine/config_file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define STAGED_NAME ".tunefleet-staged.json"

enum {
    MANIFEST_VERSION = 1,
    MAX_MANIFEST_BYTES = 256 << 20,
};

#define ROW struct manifest_record
static const struct row_type RECORD = ROW_TYPE(
    COLUMN(kernel), COLUMN(problem), COLUMN(simulated), COLUMN(release), COLUMN(device_model),
    COLUMN(channel), COLUMN(database), COLUMN(blake2b_128), COLUMN(entries), COLUMN(backup),
    COLUMN(kept_batches), COLUMN(replaced), COLUMN(adopted));
#undef ROW

static bool read_record(const json_t *object, struct manifest_record *record) {
    *record = (struct manifest_record){0};
    row_read(&RECORD, object, record, NULL);
    return json_is_object(object);
}

bool manifest_find(const struct manifest *manifest, const char *name,
                   struct manifest_record *record) {
    return read_record(json_object_get(manifest->files, name), record);
}

void manifest_put(struct manifest *manifest, const char *name,
                  const struct manifest_record *record) {
    json_t *object = row_json(&RECORD, record);
    json_object_set_new(object, "simulated", json_boolean(record->simulated));
    json_object_set_new(manifest->files, name, object);
}

void manifest_withdraw(struct manifest *manifest, const char *name) {
    struct manifest_record record;
    if (manifest_find(manifest, name, &record) && record.replaced)
        json_object_set(manifest->files, name, record.replaced);
    else
        json_object_del(manifest->files, name);
}

bool manifest_describes(const struct manifest_record *record, const struct text *content) {
    char hash[HASH_TEXT_SIZE];
    hash_bytes(content->data ? content->data : "", content->length, hash);
    return text_equal(hash, record->blake2b_128);
}

/* A manifest may have been edited, and must not lead out of its folder. */
char *manifest_backup(const struct manifest *manifest, const char *name,
                      const struct manifest_record *record) {
    const char *suffix = record->backup ? strrchr(record->backup, '.') : NULL;
    if (!suffix || !text_starts_with(suffix, ".backup-") || strchr(suffix, '/'))
        return NULL;
    g_autofree char *path = g_strconcat(manifest->folder, "/", name, suffix, NULL);
    return file_exists(path) ? g_steal_pointer(&path) : NULL;
}

static bool describes_file(const struct manifest *manifest, const char *name) {
    g_autofree char *path = g_build_filename(manifest->folder, name, NULL);
    struct manifest_record record;
    struct text content = {0};
    struct error ignored;
    bool described = manifest_find(manifest, name, &record) && file_exists(path) &&
                     file_read(path, config_file_limit(name), &content, &ignored) &&
                     manifest_describes(&record, &content);
    text_free(&content);
    return described;
}

static json_t *read_document(const char *path, struct error *error) {
    if (!file_exists(path))
        return json_pack("{si s{} s{}}", "manifest_version", MANIFEST_VERSION, "files",
                         "environments");
    struct text content = {0};
    json_t *document = NULL;
    if (file_read_text(path, MAX_MANIFEST_BYTES, &content, error) &&
        !(document = json_parse(content.data, content.length, error)))
        error_prefix(error, "%s", path);
    text_free(&content);
    return document;
}

static bool read_one(const char *folder, const char *name, struct manifest *manifest,
                     struct error *error) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    *manifest = (struct manifest){folder, read_document(path, error)};
    int version = 0;
    json_unpack(manifest->document, "{si so so}", "manifest_version", &version, "files",
                &manifest->files, "environments", &manifest->environments);
    if (version == MANIFEST_VERSION && json_is_object(manifest->files) &&
        json_is_object(manifest->environments))
        return true;
    if (manifest->document)
        error_set(error, ERROR_INPUT, "%s is not a manifest of version %d", path, MANIFEST_VERSION);
    manifest_free(manifest);
    return error_prefix(error, "remove the folder's manifest, or choose another folder");
}

/* Takes the staged word on each file that the export had got to. */
static void catch_up(struct manifest *manifest, const struct manifest *staged) {
    const char *name;
    json_t *record;
    void *next;
    json_object_foreach_safe (manifest->files, next, name, record)
        if (!json_object_get(staged->files, name) && !describes_file(manifest, name))
            json_object_del(manifest->files, name);
    json_object_foreach (staged->files, name, record)
        if (describes_file(staged, name))
            json_object_set(manifest->files, name, record);
    json_object_update_missing(manifest->environments, staged->environments);
    json_object_update_missing(manifest->document, staged->document);
    manifest->interrupted = true;
}

bool manifest_read(const char *folder, struct manifest *manifest, struct error *error) {
    g_autofree char *path = g_build_filename(folder, STAGED_NAME, NULL);
    struct manifest staged = {0};
    /* In this order, a commit between the two reads loses nothing. */
    bool ok = (!file_exists(path) || read_one(folder, STAGED_NAME, &staged, error)) &&
              read_one(folder, MANIFEST_NAME, manifest, error);
    if (ok && staged.document)
        catch_up(manifest, &staged);
    manifest_free(&staged);
    return ok;
}

void manifest_free(struct manifest *manifest) {
    json_decref(manifest->document);
    *manifest = (struct manifest){0};
}

bool manifest_stage(const struct manifest *manifest, struct error *error) {
    g_autofree char *path = g_build_filename(manifest->folder, STAGED_NAME, NULL);
    g_autofree char *body =
        json_dumps(manifest->document, JSON_INDENT(1) | JSON_SORT_KEYS | JSON_REAL_PRECISION(7));
    g_autofree char *content = g_strconcat(body, "\n", NULL);
    if (strlen(content) > MAX_MANIFEST_BYTES)
        return error_set(error, ERROR_INPUT,
                         "the manifest of %s would be over the limit of %d MiB: export fewer "
                         "models or device names to each folder",
                         manifest->folder, MAX_MANIFEST_BYTES >> 20);
    return file_write_atomic(path, content, strlen(content), 0644, error);
}

static bool remove_file(const char *path) {
    return unlink(path) == 0 || errno == ENOENT;
}

bool manifest_commit(const struct manifest *manifest, struct error *error) {
    g_autofree char *staged = g_build_filename(manifest->folder, STAGED_NAME, NULL);
    g_autofree char *path = g_build_filename(manifest->folder, MANIFEST_NAME, NULL);
    bool ok = json_object_size(manifest->files) ? rename(staged, path) == 0
                                                : remove_file(path) && remove_file(staged);
    return ok || error_errno(error, ERROR_FAILED, "cannot write %s", path);
}

bool manifest_settle(const struct manifest *manifest, struct error *error) {
    return !manifest->interrupted ||
           (manifest_stage(manifest, error) && manifest_commit(manifest, error));
}

GHashTable *manifest_stock_files(const char *folder, struct error *error) {
    struct manifest manifest;
    if (!manifest_read(folder, &manifest, error))
        return NULL;
    GHashTable *ours = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    const char *name;
    json_t *object;
    json_object_foreach (manifest.files, name, object) {
        struct manifest_record record;
        read_record(object, &record);
        if (record.adopted || !describes_file(&manifest, name))
            continue;
        while (record.replaced)
            read_record(record.replaced, &record);
        g_hash_table_insert(ours, g_strdup(name), manifest_backup(&manifest, name, &record));
    }
    manifest_free(&manifest);
    return ours;
}
