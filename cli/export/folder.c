#include "cli/export/folder.h"

#include "cli/export/fetch.h"
#include "cli/export/manifest.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "coordinator/release/held.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

struct writer {
    const char *folder;
    const struct release *release;
    json_t *records; /* the manifest's "files" */
    struct file_changes *changes;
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
    if (!file_read(present->path, config_file_limit(name), &present->content, error))
        return false;
    present->record = json_object_get(writer->records, name);
    present->ours =
        text_equal(json_get_string(present->record, "database", NULL), writer->release->origin) &&
        manifest_describes(present->record, present->content.data, present->content.length);
    return true;
}

static void forget(struct present *present) {
    free(present->path);
    text_free(&present->content);
}

static struct file_change *note_change(struct writer *writer, const struct present *present,
                                       enum file_action action) {
    struct file_change *change = ARRAY_APPEND(writer->changes->items, writer->changes->count);
    *change = (struct file_change){xstrdup(present->path), action};
    return change;
}

size_t file_changes_in_place(const struct file_changes *changes) {
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++)
        count +=
            changes->items[i].action == FILE_WRITTEN || changes->items[i].action == FILE_UNCHANGED;
    return count;
}

void file_changes_free(struct file_changes *changes) {
    for (size_t i = 0; i < changes->count; i++) {
        free(changes->items[i].path);
        free(changes->items[i].backup);
        free(changes->items[i].kept.items);
        free(changes->items[i].reason);
    }
    free(changes->items);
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

static bool same_work(const json_t *record, const struct release_shape *shape) {
    const json_t *recorded = json_object_get(record, "problem");
    return problem_contains(recorded, shape->problem) || problem_contains(shape->problem, recorded);
}

static char *explain_clash(const json_t *record, const struct release_shape *wanted) {
    json_t *has = json_object(), *needs = json_object(), *value;
    const char *key;
    json_object_foreach (wanted->problem, key, value) {
        json_t *other = json_object_get(json_object_get(record, "problem"), key);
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

/* The file's content with the original's other entries, whose batch sizes are added to `kept`. */
static char *merge(const struct named_file *named, const char *original, struct batches *kept,
                   struct error *error) {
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
        if (j == own) {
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

static bool replace(struct writer *writer, const struct named_file *named,
                    const struct present *present, struct error *error) {
    const char *own = named->file->content;
    g_autofree char *original = present->ours ? original_of(present) : NULL;
    if (!present->ours && present->content.data &&
        !same_bytes(&present->content, own, strlen(own)) &&
        !(original = folder_keep_copy(present->path, &present->content, error)))
        return false;
    struct batches kept = {0};
    g_autofree char *content = original ? merge(named, original, &kept, error) : xstrdup(own);
    bool unchanged = content && same_bytes(&present->content, content, strlen(content));
    if (!content ||
        (!unchanged && !file_write_atomic(present->path, content, strlen(content), 0644, error))) {
        free(kept.items);
        return false;
    }
    json_t *record = manifest_record(writer->release, named->file, content);
    if (original) {
        json_object_set_new(record, "backup", json_text(strrchr(original, '/') + 1));
        json_object_set_new(record, "kept_batches", batches_json(&kept));
    }
    json_object_set_new(writer->records, named->name, record);
    struct file_change *change =
        note_change(writer, present, unchanged ? FILE_UNCHANGED : FILE_WRITTEN);
    change->backup = g_steal_pointer(&original);
    change->kept = kept;
    return true;
}

static bool put(struct writer *writer, const struct named_file *named, struct error *error) {
    const struct release_shape *shape = named->file->shapes[0];
    struct present present;
    bool ok = look(writer, named->name, &present, error);
    if (ok && present.record && !same_work(present.record, shape))
        note_change(writer, &present, FILE_CLASH)->reason = explain_clash(present.record, shape);
    else
        ok = ok && replace(writer, named, &present, error);
    forget(&present);
    return ok;
}

/* Whether the record is of the release's channel, and what was read of the release lacks its file.
 */
static bool is_absent(const json_t *record, const struct release *release) {
    const char *kernel = json_get_string(record, "kernel", NULL);
    for (size_t i = 0; i < release->shape_count; i++) {
        const struct release_shape *shape = &release->shapes[i];
        if (text_equal(kernel, shape->kernel) && same_work(record, shape) &&
            json_get_bool(record, "simulated") == shape->simulated)
            return false;
    }
    return text_equal(json_get_string(record, "device_model", ""), release->heading.device_model) &&
           text_equal(json_get_string(record, "channel", ""), release->heading.channel);
}

static bool withdraw(struct writer *writer, const char *name, struct error *error) {
    struct present present;
    bool ok = look(writer, name, &present, error);
    if (ok && present.ours) {
        char *original = original_of(&present);
        ok = (original ? rename(original, present.path) : unlink(present.path)) == 0 ||
             error_errno(error, ERROR_FAILED, "cannot remove %s", present.path);
        if (ok)
            note_change(writer, &present, original ? FILE_RESTORED : FILE_REMOVED);
        free(original);
    }
    if (ok && (present.ours || !present.content.data))
        json_object_del(writer->records, name);
    forget(&present);
    return ok;
}

/* Removes the files that a rollback, say, took out of the channel. Only a part of the release may
 * have been read, so it is asked for those that seem to be gone. */
static bool withdraw_all(struct writer *writer, struct session *session, struct error *error) {
    static const char *const subject[] = {"kernel", "problem", NULL};
    json_t *doubtful = json_object(), *problems = json_array(), *record;
    const char *name;
    json_object_foreach (writer->records, name, record) {
        if (!strchr(name, '/') && layout_of_name(name) && is_absent(record, writer->release)) {
            json_object_set(doubtful, name, record);
            json_array_append_new(problems, json_pick(record, subject));
        }
    }
    struct release_place place = {writer->release->heading.release};
    struct release *rest = NULL;
    bool ok = json_array_size(problems) == 0 ||
              (rest = fetch_release(session, place, json_incref(problems), error));
    json_object_foreach (doubtful, name, record)
        ok = ok && (!is_absent(record, rest) || withdraw(writer, name, error));
    release_free(rest);
    json_decref(problems);
    json_decref(doubtful);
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

bool folder_export(const char *folder, const struct release *release, const GPtrArray *files,
                   struct session *pruner, struct file_changes *changes, struct error *error) {
    json_t *manifest = manifest_read(folder, error);
    struct writer writer = {folder, release, json_object_get(manifest, "files"), changes};
    size_t before = changes->count;
    bool ok = manifest && (!pruner || withdraw_all(&writer, pruner, error));
    for (size_t i = 0; ok && i < files->len; i++)
        ok = put(&writer, files->pdata[i], error);
    /* Also after a failure, so that the files written so far are known to be ours. */
    struct error second;
    if (changes->count > before)
        ok = manifest_write(folder, manifest, release, ok ? error : &second) && ok;
    json_decref(manifest);
    return ok;
}
