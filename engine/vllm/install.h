/* The user's copy of vLLM, found without importing it. */
#pragma once

#include "engine/layout.h"

struct vllm_install {
    char *package; /* the absolute path of the folder that holds model_executor/ */
    char *version; /* "unknown" in a checkout that was never built */
    char *python;  /* the interpreter that goes with it, which may still fail to import it */
};

/* Names a folder that most loaders search before the package. */
#define VLLM_FOLDER_VARIABLE "VLLM_TUNED_CONFIG_FOLDER"

/* `path` is a package, a checkout, an unpacked wheel or a virtual environment. If it is NULL,
 * `python` is asked. If that is NULL, it is the virtual environment's, or else python3. Fails with
 * ERROR_INPUT and says what to do. */
MUST_CHECK bool vllm_locate(const char *path, const char *python, struct vllm_install *install,
                            struct error *error);
/* Where to install the layout's files, or NULL if vLLM reads none. Those that it reads only through
 * its variable go where that points now, or else into a folder of their own. The caller frees. */
char *vllm_layout_folder(const struct vllm_install *install, const struct layout *layout);
/* A folder on the server's Python path, for the plugin (plugin.h). The caller frees. */
char *vllm_site_folder(const struct vllm_install *install, struct error *error);
/* The path of a file that vLLM would now prefer to the installed one of this name, or NULL. The
 * caller frees. */
char *vllm_preferred_file(const struct layout *layout, const char *name);
/* A sentence on where vLLM reads a served layout's files that lie in `folder`. The caller frees. */
char *vllm_explain_place(const struct layout *layout, const char *folder);
/* Accepts a zeroed one. */
void vllm_install_free(struct vllm_install *install);
/* The absolute folder that VLLM_FOLDER_VARIABLE names here, or NULL. The caller frees. */
char *vllm_variable_folder(void);
