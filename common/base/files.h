/* Whole files and folders. */
#pragma once

#include "common/base/text.h"

#include <jansson.h>

/* Appends the bytes of a file or pipe ("-" is standard input), refusing more than `limit`. */
MUST_CHECK bool file_read(const char *path, size_t limit, struct text *content,
                          struct error *error);
/* The same into an empty `content`, as UTF-8 without a BOM, from UTF-8, UTF-16 or UTF-32 with or
 * without one. */
MUST_CHECK bool file_read_text(const char *path, size_t limit, struct text *content,
                               struct error *error);
/* That conversion alone, in place. */
MUST_CHECK bool file_decode_text(struct text *content, struct error *error);
/* Names the encoding (for iconv) that a file's first bytes show, and the length of its BOM. */
const char *file_detect_encoding(const void *start, size_t length, size_t *bom_length);
/* Makes a new or renamed file outlast a power cut. */
void file_sync_parent(const char *path);
/* Readers see the old content or the new, also after a crash. */
MUST_CHECK bool file_write_atomic(const char *path, const void *bytes, size_t length, int mode,
                                  struct error *error);
/* Removes what such a write leaves in its folder when it is killed. None may be under way there. */
void folder_remove_temporaries(const char *folder);
/* A regular file or a link to one: reading a FIFO or device that a folder holds might never end. */
bool file_exists(const char *path);
bool folder_exists(const char *path);
/* A new array of the sorted names in a folder, without hidden files and editors' backups. */
json_t *folder_list(const char *path);
/* Creates missing parents too. */
MUST_CHECK bool folder_create(const char *path, int mode, struct error *error);
/* Creates the folder and proves that a file can be written in it. */
MUST_CHECK bool folder_require_writable(const char *path, struct error *error);
/* Removes a tree without following links. A missing one is no failure. */
bool folder_remove(const char *path);

/* A new empty folder in $TMPDIR or /tmp, whose name starts with `stem`. The caller frees. */
char *folder_create_temporary(const char *stem, struct error *error);

/* Waits until nobody else holds the folder, which may be NULL. */
int folder_lock(const char *folder);
/* Safe to repeat. */
void folder_unlock(int *lock);
