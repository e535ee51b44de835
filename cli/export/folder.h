/* Putting config files into a folder without losing what is there. */
#pragma once

#include "common/base/text.h"

#include <jansson.h>

/* Waits for other exports to the folder, which may be NULL. */
int folder_lock(const char *folder);
/* Safe to repeat. */
void folder_unlock(int *lock);

/* Writes `files` (of `naming_apply`) and the manifest into a locked folder.
 * - A file that this database wrote is replaced, or with `prune` removed if the release lacks it.
 * - Any other is copied first, and keeps the batch sizes that the release lacks.
 * - One that was tuned for another problem is left alone.
 * Appends to `changes` [{"path", "action": "written", "unchanged", "removed", "restored" or
 * "clash", "backup"?, "kept_batches"?, "reason"?}]. */
MUST_CHECK bool folder_export(const char *folder, const json_t *view, const json_t *files,
                              bool prune, json_t *changes, struct error *error);
/* Copies `content` to the first PATH.backup-N that is free or holds the same. The caller frees the
 * copy's path. */
char *folder_keep_copy(const char *path, const struct text *content, struct error *error);
