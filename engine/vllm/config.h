/* A config file's entries as JSON. */
#pragma once

#include "engine/vllm/name.h"

enum {
    VLLM_MAX_CONFIG_BYTES = 1 << 20
};

struct vllm_config {
    json_t *entries; /* [{"batch", "config"}] */
    size_t errors;
};

void vllm_config_parse(const char *file_name, const char *bytes, size_t length,
                       struct vllm_config *config);
void vllm_config_free(struct vllm_config *config);
