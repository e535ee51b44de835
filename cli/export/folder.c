#include "cli/export/folder.h"

#include "cli/export/fetch.h"
#include "cli/export/merge.h"
#include "cli/export/provenance.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "engine/config_file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What is to be done to one file, once the manifest that says so is staged. */
struct step {
    struct file_change change;
    char *content;  /* to write */
    char *original; /* to put back */
};

struct writer {
    const struct release *release;
    struct manifest manifest;
    struct step *steps;
    size_t step_count;
    GHashTable *planned; /* the set of names that are to be written */
    struct arena arena;
};

/* What is under a name now. */
struct present {
    char *path;
    struct text content; /* no data if there is no file */
    struct manifest_record record;
    bool exported; /* written by an export, and not changed since */
    bool ours;     /* the same, from this database */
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
    *present = (struct present){xasprintf("%s/%s", writer->manifest.folder, name)};
    if (!file_exists(present->path))
        return true;
    if (!file_read(present->path, config_file_limit(name), &present->content, error))
        return false;
    const struct manifest_record *record = &present->record;
    present->exported = manifest_find(&writer->manifest, name, &present->record) &&
                        !record->adopted && manifest_describes(record, &present->content);
    present->ours = present->exported && text_equal(record->database, writer->release->origin);
    return true;
}

static void forget(struct present *present) {
    free(present->path);
    text_free(&present->content);
}

static struct step *add_step(struct writer *writer, const struct present *present,
                             enum file_action action) {
    struct step *step = ARRAY_APPEND(writer->steps, writer->step_count);
    step->change = (struct file_change){xstrdup(present->path), action};
    return step;
}

size_t file_changes_in_place(const struct file_changes *changes) {
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++)
        count +=
            changes->items[i].action == FILE_WRITTEN || changes->items[i].action == FILE_UNCHANGED;
    return count;
}

static void change_free(struct file_change *change) {
    free(change->path);
    free(change->backup);
    free(change->kept.items);
    free(change->reason);
}

void file_changes_free(struct file_changes *changes) {
    for (size_t i = 0; i < changes->count; i++)
        change_free(&changes->items[i]);
    free(changes->items);
}

static bool same_work(const struct manifest_record *record, const struct release_shape *shape) {
    return problem_contains(record->problem, shape->problem) ||
           problem_contains(shape->problem, record->problem);
}

static bool plan_content(struct writer *writer, const struct named_file *named,
                         const struct present *present, struct error *error) {
    const char *own = named->file->content;
    bool alike = same_bytes(&present->content, own, strlen(own));
    bool inherited = present->ours || (present->exported && alike);
    struct step *step = add_step(writer, present, FILE_WRITTEN);
    struct file_change *change = &step->change;
    if (inherited)
        change->backup = manifest_backup(&writer->manifest, named->name, &present->record);
    else if (present->content.data && !alike &&
             !(change->backup = folder_keep_copy(present->path, &present->content, error)))
        return false;
    step->content = change->backup
                        ? merge_with_original(named, change->backup, &change->kept, error)
                        : xstrdup(own);
    if (!step->content)
        return false;
    if (same_bytes(&present->content, step->content, strlen(step->content)))
        change->action = FILE_UNCHANGED;

    struct manifest_record record =
        provenance_of_file(writer->release, named->file, step->content, &writer->arena);
    record.adopted = alike && !inherited;
    if (change->backup) {
        record.backup = strrchr(change->backup, '/') + 1;
        record.kept_batches = arena_json(&writer->arena, batches_json(&change->kept));
        record.replaced = inherited           ? present->record.replaced
                          : present->exported ? json_object_get(writer->manifest.files, named->name)
                                              : NULL;
    }
    manifest_put(&writer->manifest, named->name, &record);
    return true;
}

static bool plan_file(struct writer *writer, const struct named_file *named, struct error *error) {
    const struct release_shape *shape = named->file->shapes[0];
    struct present present;
    bool ok = look(writer, named->name, &present, error);
    if (!g_hash_table_add(writer->planned, named->name))
        manifest_find(&writer->manifest, named->name, &present.record);
    if (ok && present.record.problem && !named->layout->many_problems &&
        !same_work(&present.record, shape))
        add_step(writer, &present, FILE_CLASH)->change.reason =
            merge_explain_clash(present.record.problem, shape->problem);
    else
        ok = ok && plan_content(writer, named, &present, error);
    forget(&present);
    return ok;
}

/* Whether the file is of the release's channel, and what was read of the release lacks it. */
static bool is_absent(const struct writer *writer, const char *name,
                      const struct release *release) {
    struct manifest_record record;
    manifest_find(&writer->manifest, name, &record);
    for (size_t i = 0; i < release->shape_count; i++) {
        const struct release_shape *shape = &release->shapes[i];
        if (text_equal(record.kernel, shape->kernel) && same_work(&record, shape) &&
            record.simulated == shape->simulated)
            return false;
    }
    return text_equal(record.device_model, release->heading.device_model) &&
           text_equal(record.channel, release->heading.channel);
}

static bool plan_withdrawal(struct writer *writer, const char *name, struct error *error) {
    struct present present;
    bool ok = look(writer, name, &present, error);
    if (ok && present.ours) {
        char *original = manifest_backup(&writer->manifest, name, &present.record);
        add_step(writer, &present, original ? FILE_RESTORED : FILE_REMOVED)->original = original;
    }
    if (ok && (present.ours || present.record.adopted || !present.content.data))
        manifest_withdraw(&writer->manifest, name);
    forget(&present);
    return ok;
}

/* For the files that a rollback, say, took out of the channel. Only a part of the release may have
 * been read, so it is asked for those that seem to be gone. */
static bool plan_withdrawals(struct writer *writer, struct session *session, struct error *error) {
    static const char *const subject[] = {"kernel", "problem", NULL};
    g_autoptr(GPtrArray) doubtful = g_ptr_array_new_with_free_func(g_free);
    json_t *problems = arena_json(&writer->arena, json_array()), *record;
    const char *name;
    json_object_foreach (writer->manifest.files, name, record) {
        if (!strchr(name, '/') && layout_of_name(name) &&
            is_absent(writer, name, writer->release)) {
            g_ptr_array_add(doubtful, g_strdup(name));
            json_array_append_new(problems, json_pick(record, subject));
        }
    }
    struct release_place place = {writer->release->heading.release};
    struct release *rest = NULL;
    bool ok =
        !doubtful->len || (rest = fetch_release(session, place, json_incref(problems), error));
    for (size_t i = 0; ok && i < doubtful->len; i++)
        ok = !is_absent(writer, doubtful->pdata[i], rest) ||
             plan_withdrawal(writer, doubtful->pdata[i], error);
    release_free(rest);
    return ok;
}

static bool take_step(const struct step *step, struct error *error) {
    const char *path = step->change.path;
    switch (step->change.action) {
    case FILE_WRITTEN:
        return file_write_atomic(path, step->content, strlen(step->content), 0644, error);
    case FILE_RESTORED:
    case FILE_REMOVED:
        return (step->original ? rename(step->original, path) : unlink(path)) == 0 ||
               error_errno(error, ERROR_FAILED, "cannot remove %s", path);
    default:
        return true;
    }
}

static bool take_steps(struct writer *writer, struct file_changes *changes, struct error *error) {
    provenance_of_folder(&writer->manifest, writer->release);
    if (!manifest_stage(&writer->manifest, error))
        return false;
    for (struct step *step = writer->steps; step < writer->steps + writer->step_count; step++) {
        if (!take_step(step, error))
            return false;
        *ARRAY_APPEND(changes->items, changes->count) = step->change;
        step->change = (struct file_change){0};
    }
    return manifest_commit(&writer->manifest, error);
}

bool folder_export(const char *folder, const struct release *release, const GPtrArray *files,
                   struct session *pruner, struct file_changes *changes, struct error *error) {
    g_autoptr(GHashTable) planned = g_hash_table_new(g_str_hash, g_str_equal);
    struct writer writer = {release, .planned = planned};
    folder_remove_temporaries(folder);
    bool ok =
        manifest_read(folder, &writer.manifest, error) && manifest_settle(&writer.manifest, error);
    for (size_t i = 0; ok && i < files->len; i++)
        ok = plan_file(&writer, files->pdata[i], error);
    ok = ok && (!pruner || plan_withdrawals(&writer, pruner, error)) &&
         (!writer.step_count || take_steps(&writer, changes, error));
    for (size_t i = 0; i < writer.step_count; i++) {
        change_free(&writer.steps[i].change);
        free(writer.steps[i].content);
        free(writer.steps[i].original);
    }
    free(writer.steps);
    manifest_free(&writer.manifest);
    arena_clear(&writer.arena);
    return ok;
}
