#include "cli/export/folder.h"

#include "cli/export/manifest.h"
#include "cli/export/selection.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "coordinator/release/render.h"
#include "engine/vllm/config.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

struct writer {
    const char *folder;
    const json_t *view;
    json_t *records; /* the manifest's "files" */
    json_t *changes;
};

/* What is under a name now. */
struct present {
    char *path;
    struct text content; /* no data if there is no file */
    const json_t *record;
    bool ours; /* written from this database, and not changed since */
};

static bool same_bytes(const struct text *content, const char *bytes, size_t length) {
    return content->data && content->length == length && memcmp(content->data, bytes, length) == 0;
}

char *folder_keep_copy(const char *path, const struct text *content, struct error *error) {
    for (int number = 1;; number++) {
        char *copy = xasprintf("%s.backup-%d", path, number);
        if (!file_exists(copy)) {
            if (file_write_atomic(copy, content->data, content->length, 0644, error))
                return copy;
            free(copy);
            return NULL;
        }
        struct text other = {0};
        bool same = file_read(copy, content->length, &other, error) &&
                    same_bytes(&other, content->data, content->length);
        text_free(&other);
        if (same)
            return copy;
        free(copy);
    }
}

static bool look(const struct writer *writer, const char *name, struct present *present,
                 struct error *error) {
    *present = (struct present){xasprintf("%s/%s", writer->folder, name)};
    if (!file_exists(present->path))
        return true;
    if (!file_read(present->path, VLLM_MAX_CONFIG_BYTES, &present->content, error))
        return false;
    present->record = json_object_get(writer->records, name);
    present->ours =
        json_equal(json_object_get(present->record, "database"),
                   json_object_get(writer->view, "origin")) &&
        manifest_describes(present->record, present->content.data, present->content.length);
    return true;
}

static void forget(struct present *present) {
    free(present->path);
    text_free(&present->content);
}

static json_t *note_change(struct writer *writer, const struct present *present,
                           const char *action) {
    json_t *change = json_pack("{so ss}", "path", json_text(present->path), "action", action);
    json_array_append_new(writer->changes, change);
    return change;
}

/* The copy of the file that ours replaced, or NULL. The caller frees. */
static char *original_of(const struct present *present) {
    const char *suffix = strrchr(json_get_string(present->record, "backup", ""), '.');
    if (!text_starts_with(suffix ? suffix : "", ".backup-") || strchr(suffix, '/'))
        return NULL;
    char *path = xasprintf("%s%s", present->path, suffix);
    if (file_exists(path))
        return path;
    free(path);
    return NULL;
}

static bool same_work(const json_t *left, const json_t *right) {
    const json_t *first = json_object_get(left, "problem");
    const json_t *second = json_object_get(right, "problem");
    return problem_contains(first, second) || problem_contains(second, first);
}

static json_t *explain_clash(const json_t *holder, const json_t *wanted) {
    json_t *has = json_object(), *needs = json_object(), *value;
    const char *key;
    json_object_foreach (json_object_get(wanted, "problem"), key, value) {
        json_t *other = json_object_get(json_object_get(holder, "problem"), key);
        if (other && !json_equal(value, other)) {
            json_object_set(has, key, other);
            json_object_set(needs, key, value);
        }
    }
    char *old = json_describe(has), *new = json_describe(needs);
    json_t *reason =
        json_sprintf("it holds configs for %s, and those for %s have the same name", old, new);
    free(new);
    free(old);
    json_decref(needs);
    json_decref(has);
    return reason;
}

/* The file's content with the original's other batch sizes, which are appended to `kept`. */
static char *merge(const json_t *file, const char *original, json_t *kept, struct error *error) {
    struct text bytes = {0};
    if (original && !file_read(original, VLLM_MAX_CONFIG_BYTES, &bytes, error)) {
        text_free(&bytes);
        return NULL;
    }
    const char *content = json_get_string(file, "content", "");
    struct vllm_config other = {0};
    if (original)
        vllm_config_parse(json_get_string(file, "name", ""), bytes.data, bytes.length, &other);
    if (other.errors)
        log_warning("the file that was there has errors, and entries that vLLM cannot use are not "
                    "kept; `tunefleet lint` names them. Its copy is %s",
                    original);
    json_t *own = json_loads(content, 0, NULL);
    char *merged = render_merged(own, other.entries, kept);
    json_decref(own);
    vllm_config_free(&other);
    text_free(&bytes);
    if (json_array_size(kept))
        return merged;
    free(merged);
    return xstrdup(content);
}

static bool replace(struct writer *writer, const json_t *file, const struct present *present,
                    struct error *error) {
    const char *own = json_get_string(file, "content", "");
    char *original = present->ours ? original_of(present) : NULL;
    if (!present->ours && present->content.data &&
        !same_bytes(&present->content, own, strlen(own)) &&
        !(original = folder_keep_copy(present->path, &present->content, error)))
        return false;
    json_t *kept = json_array();
    char *content = merge(file, original, kept, error);
    bool unchanged = content && same_bytes(&present->content, content, strlen(content));
    bool ok = content && (unchanged ||
                          file_write_atomic(present->path, content, strlen(content), 0644, error));
    if (ok) {
        json_t *record = manifest_record(writer->view, file, content);
        json_t *change = note_change(writer, present, unchanged ? "unchanged" : "written");
        if (original) {
            json_object_set_new(record, "backup", json_text(strrchr(original, '/') + 1));
            json_object_set(record, "kept_batches", kept);
            json_object_set_new(change, "backup", json_text(original));
            json_object_set(change, "kept_batches", kept);
        }
        json_object_set_new(writer->records, json_get_string(file, "name", ""), record);
    }
    json_decref(kept);
    free(content);
    free(original);
    return ok;
}

static bool put(struct writer *writer, const json_t *file, struct error *error) {
    struct present present;
    bool ok = look(writer, json_get_string(file, "name", ""), &present, error);
    if (ok && present.record && !same_work(present.record, file))
        json_object_set_new(note_change(writer, &present, "clash"), "reason",
                            explain_clash(present.record, file));
    else
        ok = ok && replace(writer, file, &present, error);
    forget(&present);
    return ok;
}

/* Whether a rollback, say, took the record's file out of its channel. */
static bool is_withdrawn(const json_t *record, const json_t *view) {
    size_t i;
    json_t *file;
    json_array_foreach (json_object_get(view, "files"), i, file)
        if (json_agree(record, file, "kernel") && json_agree(record, file, "simulated") &&
            same_work(record, file))
            return false;
    return json_agree(record, view, "device_model") && json_agree(record, view, "channel");
}

static bool withdraw(struct writer *writer, const char *name, struct error *error) {
    struct present present;
    bool ok = look(writer, name, &present, error);
    if (ok && present.ours) {
        char *original = original_of(&present);
        ok = (original ? rename(original, present.path) : unlink(present.path)) == 0 ||
             error_errno(error, ERROR_FAILED, "cannot remove %s", present.path);
        if (ok)
            note_change(writer, &present, original ? "restored" : "removed");
        free(original);
    }
    if (ok && (present.ours || !present.content.data))
        json_object_del(writer->records, name);
    forget(&present);
    return ok;
}

static bool withdraw_all(struct writer *writer, struct error *error) {
    json_t *records = json_copy(writer->records), *record;
    const char *name;
    bool ok = true;
    json_object_foreach (records, name, record) {
        struct vllm_name parsed;
        struct error ignored;
        if (ok && vllm_name_parse(name, &parsed, &ignored) && is_withdrawn(record, writer->view))
            ok = withdraw(writer, name, error);
    }
    json_decref(records);
    return ok;
}

int folder_lock(const char *folder) {
    /* Some network file systems cannot lock a folder; each file is still replaced whole there. */
    int lock = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (lock >= 0)
        flock(lock, LOCK_EX);
    return lock;
}

void folder_unlock(int *lock) {
    if (*lock >= 0)
        close(*lock);
    *lock = -1;
}

bool folder_export(const char *folder, const json_t *view, const json_t *files, bool prune,
                   json_t *changes, struct error *error) {
    json_t *manifest = manifest_read(folder, error);
    struct writer writer = {folder, view, json_object_get(manifest, "files"), changes};
    size_t before = json_array_size(changes);
    bool ok = manifest && (!prune || withdraw_all(&writer, error));
    for (size_t i = 0; ok && i < json_array_size(files); i++)
        ok = put(&writer, json_array_get(files, i), error);
    /* Also after a failure, so that the files written so far are known to be ours. */
    struct error second;
    if (json_array_size(changes) > before)
        ok = manifest_write(folder, manifest, view, ok ? error : &second) && ok;
    json_decref(manifest);
    return ok;
}
