/* Config files of other engines and kernels, which must not pass for those of vLLM's Triton
 * kernels. */
#pragma once

#include "engine/config_file.h"

/* For a name that no layout takes: a sentence on whose file it is, or NULL if it does not look like
 * a config file at all. */
const char *foreign_name_owner(const char *name);
/* Whether the file is a table of vLLM's that no layout reads. If so, reports that. */
bool foreign_report_table(struct config_file *file, const char *path);
/* A sentence on why a parsed file looks like SGLang's, or NULL. The caller frees. */
char *foreign_describe(const struct config_file *file, const char *path);
/* Warns if the folders above a parsed file show that it is SGLang's. */
void foreign_check_folder(struct config_file *file, const char *path);
