/* The checks behind config.h. */
#pragma once

#include "engine/vllm/config.h"

enum lint_severity {
    LINT_WARNING,
    LINT_ERROR,
};

/* A finding that repeats another adds its `batch` (-1: the whole file) to that one. */
void lint_report(struct vllm_config *config, enum lint_severity severity, const char *code,
                 int64_t batch, const char *format, ...) PRINTF_LIKE(5, 6);
void lint_name(struct vllm_config *config);
/* A new, normalised copy of the entry, or NULL if it is unusable. */
json_t *lint_entry(struct vllm_config *config, int64_t batch, const json_t *entry);
