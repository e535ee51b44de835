/* A release's file as its layout sees it. */
#pragma once

#include "common/release/release.h"
#include "engine/layout.h"

/* The entries that the file holds, for `layout_render`. They borrow from the release, and the list
 * may grow by ARRAY_APPEND. The caller frees it. */
struct file_entry *held_entries(const struct release_file *file, size_t *count);
