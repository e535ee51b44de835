/* A release's results, as JSON and as Markdown for a pull request. */
#pragma once

#include "cli/export/selection.h"

struct report_model {
    const char *name;
    int64_t tp;
    bool ep;
    json_t *layers; /* those that are added up */
    /* For each batch size, the times of all layers together; 0 unless every layer has that time. */
    struct release_entry *forward_pass;
    size_t batch_count;
    int64_t binaries;
    const char *serve_stock, *benchmark;
    const char *serve_tuned; /* NULL if no flag makes vLLM use the files */
};

struct report {
    const struct selection *selection;
    bool simulated;
    bool for_vllm;           /* vLLM reads some of the files */
    struct figures *figures; /* of each of the selection's shapes */
    struct figures overall;
    int64_t binaries, default_binaries;
    struct report_model *models;
    size_t model_count;
    GPtrArray *environments; /* those in which the entries were measured */
    const GPtrArray *proofs; /* of `struct proof` */
    struct arena arena;
};

/* Borrows the selection. */
void report_make(struct report *report, const struct selection *selection);
void report_free(struct report *report);

/* A new object, which docs/database.md describes. */
json_t *report_json(const struct report *report);
/* The caller frees. */
char *report_markdown(const struct report *report);
