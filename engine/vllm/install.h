/* The user's copy of vLLM, found without importing it. */
#pragma once

#include "common/base/error.h"

struct vllm_install {
    char *package;      /* the absolute path of the folder that holds model_executor/ */
    char *version;      /* "unknown" in a checkout that was never built */
    char *dense_folder; /* the only place where the dense loader looks */
    char *moe_folder;   /* searched after $VLLM_TUNED_CONFIG_FOLDER */
};

/* The two folders, relative to the package. */
#define VLLM_DENSE_FOLDER "model_executor/layers/quantization/utils/configs"
#define VLLM_MOE_FOLDER "model_executor/layers/fused_moe/configs"

/* `path` is a package, a checkout, an unpacked wheel or a virtual environment. If it is NULL,
 * `python` (NULL: python3) is asked. Fails with ERROR_INPUT and says what to do. */
MUST_CHECK bool vllm_locate(const char *path, const char *python, struct vllm_install *install,
                            struct error *error);
/* Accepts a zeroed one. */
void vllm_install_free(struct vllm_install *install);
