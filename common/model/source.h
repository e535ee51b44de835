/* The config.json that a --model argument means. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

struct model_source {
    char *name;
    char *path;
    bool built_in;
    char *folder;   /* absolute; NULL unless the file is the config.json of a checkpoint's folder */
    char *text;     /* the file, as UTF-8 */
    json_t *config; /* an object, with any quantisation that lies in a file beside it */
};

/* From a file, a folder, a built-in name or a Hugging Face id in the local cache. The caller frees.
 */
char *model_find_config(const char *argument, struct error *error);
MUST_CHECK bool model_source_open(const char *argument, struct model_source *source,
                                  struct error *error);
/* Accepts a zeroed one. */
void model_source_free(struct model_source *source);
