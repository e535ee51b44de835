/* The part of kernel.json that belongs to the native runner (docs/kernels.md). */
#pragma once

#include "common/kernel/kernel.h"

enum {
    MANIFEST_MAX_STAGES = 8,
    MANIFEST_MAX_TENSORS = 32,
    MANIFEST_MAX_ARGUMENTS = 64,
};

struct manifest {
    struct kernel *kernel;
    const struct operation *operation; /* NULL when the reference is the default config's output */
    json_t *definition;                /* the operation's JSON file, or an empty object */
    json_t *tensors;                   /* the operation's, then the manifest's own */
    json_t *stages;                    /* each with entry, source, launch, arguments, defines */
    json_t *sources;                   /* {file name: text with its includes expanded} */
};

/* Checks all that can be checked without a problem. */
struct manifest *manifest_open(const char *name_or_folder, struct error *error);
void native_manifest_free(struct manifest *manifest);
/* A new reference to the default config on that backend. */
json_t *manifest_default(const struct manifest *manifest, const char *backend, struct error *error);
/* A new object of what expressions can name in a cell: the problem's fields and M. */
json_t *manifest_scope(const struct manifest *manifest, const json_t *problem, int64_t batch,
                       struct error *error);

/* Evaluates a manifest value within bounds. `config` may be NULL. */
MUST_CHECK bool manifest_evaluate(const json_t *value, const json_t *scope, const json_t *config,
                                  int64_t low, int64_t high, int64_t *result, struct error *error);
/* Refuses a key that is not among `known`, a list such as "groups, local". */
MUST_CHECK bool manifest_check_keys(const json_t *object, const char *known, struct error *error);
bool manifest_is_identifier(const char *text);
