/* The user's copy of vLLM, found without importing it. */
#pragma once

#include "engine/layout.h"

struct vllm_install {
    char *package; /* the absolute path of the folder that holds model_executor/ */
    char *version; /* "unknown" in a checkout that was never built */
    char *python;  /* the interpreter that goes with it, which may still fail to import it */
};

/* The dense loader's folder, relative to the package. */
#define VLLM_DENSE_FOLDER "model_executor/layers/quantization/utils/configs"

/* `path` is a package, a checkout, an unpacked wheel or a virtual environment. If it is NULL,
 * `python` is asked. If that is NULL, it is the virtual environment's, or else python3. Fails with
 * ERROR_INPUT and says what to do. */
MUST_CHECK bool vllm_locate(const char *path, const char *python, struct vllm_install *install,
                            struct error *error);
/* Where the package keeps the layout's files, or NULL if it has no such place. The caller frees. */
char *vllm_layout_folder(const struct vllm_install *install, const struct layout *layout);
/* Accepts a zeroed one. */
void vllm_install_free(struct vllm_install *install);
