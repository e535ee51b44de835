/* A kernel folder: kernel.json and its sources (docs/kernels.md). */
#pragma once

#include "common/base/hash.h"
#include "common/kernel/space.h"

enum {
    KERNEL_MANIFEST_VERSION = 1,
    KERNEL_MAX_BYTES = 1 << 20,
    MAX_DIMENSION = 1 << 24, /* of a problem's sizes and of a batch */
    MAX_CAMPAIGN_CELLS = 20000,
};

struct kernel {
    const char *name;
    const char *runner;    /* "triton" or "native" */
    const char *operation; /* "fp8-gemm", "int8-gemm", "wna16-gemm", "moe" or "custom" */
    const char *export;    /* the id of a layout (engine/layout.h), or NULL */
    double tolerance;      /* for every output's relative error; 0 leaves it to their types */
    bool race;             /* its configs are whole implementations: see race.h */
    json_t *manifest;      /* owns the strings above */
    json_t *files;         /* {file name: text}, kernel.json included */
    char hash[HASH_TEXT_SIZE];
    char *folder; /* NULL when made from files */
    bool built_in;
};

/* A built-in name or the path of a folder. */
struct kernel *kernel_open(const char *name_or_folder, struct error *error);
/* From another kernel's `files`, as they travel and are stored. Does no I/O. */
struct kernel *kernel_from_files(const json_t *files, struct error *error);
void kernel_free(struct kernel *kernel);
/* A new array of names. */
json_t *kernel_built_in_names(void);

/* A new problem object: `fields` checked, and completed with the manifest's defaults. */
json_t *kernel_problem(const struct kernel *kernel, const json_t *fields, struct error *error);
bool kernel_has_field(const struct kernel *kernel, const char *name);
/* Whether each of the fields has a value that the manifest's "choices" allow. */
MUST_CHECK bool kernel_computes(const struct kernel *kernel, const json_t *fields,
                                struct error *error);
/* Fails with the message of the first of the manifest's "problem_rules" that does not hold. */
MUST_CHECK bool kernel_check_problem(const struct kernel *kernel, const json_t *problem,
                                     struct error *error);
/* A new array: the manifest's batch sizes, else (and for a NULL kernel) vLLM's 18. */
json_t *kernel_batch_sizes(const struct kernel *kernel);
/* The manifest's "flops" or "bytes" for a cell; 0 where it gives none. */
double kernel_cost(const struct kernel *kernel, const char *what, const json_t *problem,
                   int64_t batch);
/* The same for a stored manifest, which today's rules need not accept. */
int64_t kernel_manifest_cost(const json_t *manifest, const char *what, const json_t *problem,
                             int64_t batch);

/* What the manifest says for one backend: "xpu", "cuda", "rocm" or "cpu". */
struct kernel_rules;

/* `overrides` is NULL or {"NAME": [values...]}; each list replaces that parameter's. */
struct kernel_rules *kernel_rules_new(const struct kernel *kernel, const char *backend,
                                      const json_t *overrides, struct error *error);
void kernel_rules_free(struct kernel_rules *rules);
const struct space *kernel_rules_space(const struct kernel_rules *rules);
/* Borrowed. NULL where the runner's survey supplies the default. */
const json_t *kernel_rules_default(const struct kernel_rules *rules);
/* The text of the first `constraints` entry that the config breaks, or NULL. Such a config is
 * never compiled. An entry that names a parameter which the config lacks does not apply. */
const char *kernel_rules_broken(const struct kernel_rules *rules, const json_t *problem,
                                int64_t batch, const json_t *config);
/* Whether a search may try it: no constraint and no `search_limits` entry is broken. */
bool kernel_rules_searchable(const struct kernel_rules *rules, const json_t *problem, int64_t batch,
                             uint64_t config);
