/* Putting config files into a folder without losing what is there. */
#pragma once

#include "cli/export/naming.h"
#include "engine/manifest.h"

enum file_action {
    FILE_WRITTEN,
    FILE_UNCHANGED,
    FILE_REMOVED,
    FILE_RESTORED,
    FILE_CLASH,
};

struct file_change {
    char *path;
    enum file_action action;
    char *backup;        /* the copy of the file that was there, or NULL */
    struct batches kept; /* of that file */
    char *reason;        /* of a clash */
};

struct file_changes {
    struct file_change *items;
    size_t count;
};

/* How many files were written or found unchanged. */
size_t file_changes_in_place(const struct file_changes *changes);
void file_changes_free(struct file_changes *changes);

/* Writes the files, which are `struct named_file`, and the manifest into a locked folder.
 * - A file that this database wrote is replaced. It is removed if the release lacks it, unless
 *   `pruner`, the session in which to ask that, is NULL.
 * - Any other is copied first, and keeps the batch sizes that the release lacks.
 * - One that was tuned for another problem is left alone.
 * It may be killed at any instant, and run again. */
MUST_CHECK bool folder_export(const char *folder, const struct release *release,
                              const GPtrArray *files, struct session *pruner,
                              struct file_changes *changes, struct error *error);
/* Copies `content` to the first PATH.backup-N that is free or holds the same. The caller frees the
 * copy's path. */
char *folder_keep_copy(const char *path, const struct text *content, struct error *error);
