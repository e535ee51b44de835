/* A release's file, and another that has its name. */
#pragma once

#include "cli/export/naming.h"

/* The file's content with the other entries of the file at `original`, whose batch sizes are added
 * to `kept`. The caller frees. */
char *merge_with_original(const struct named_file *named, const char *original,
                          struct batches *kept, struct error *error);
/* Why the files of two problems cannot be merged. The caller frees. */
char *merge_explain_clash(const json_t *present, const json_t *wanted);
