/* A config file's entries, and what vLLM would make of it (docs/bring-up.md lists the checks). */
#pragma once

#include "engine/vllm/name.h"

/* Lies beside the config files of an export. */
#define MANIFEST_NAME "tunefleet-manifest.json"

enum {
    VLLM_MAX_CONFIG_BYTES = 1 << 20
};

struct vllm_config {
    struct vllm_name name;
    bool named; /* `name` could be parsed */
    /* [{"batch", "config"}], ascending, as the kernel would run them: numbers are integers, a
     * clamped K tile has its clamped value, and keys that are no launch setting are gone. An entry
     * that cannot launch or gives wrong numbers is left out. */
    json_t *entries;
    /* [{"severity": "error" or "warning", "code", "message", "batches"?: the entries meant}] */
    json_t *findings;
    size_t errors, warnings;
};

/* Fails only if the file cannot be read or is too large: faults in it are findings. */
MUST_CHECK bool vllm_config_read(const char *path, struct vllm_config *config, struct error *error);
/* The same from a name without folders and the file's bytes. */
void vllm_config_parse(const char *file_name, const char *bytes, size_t length,
                       struct vllm_config *config);
void vllm_config_free(struct vllm_config *config);

/* Appends `path` to `paths`, or if it is a folder, the config files below it in order of name.
 * Hidden folders and links to folders are not entered. */
MUST_CHECK bool vllm_config_list(const char *path, json_t *paths, struct error *error);
