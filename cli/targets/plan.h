/* The state that the parts of targets.h share while they turn flags into problems. */
#pragma once

#include "cli/options.h"
#include "common/kernel/kernel.h"
#include "engine/vllm/inquiry.h"
#include "engine/vllm/lora_layers.h"
#include "engine/vllm/serving_log.h"
#include "engine/vllm/split.h"

struct plan_kernel {
    const char *source;
    struct kernel *opened;
    json_t *problems; /* {canonical problem: {"problem", "batches", "uses"}} */
    bool for_plugin;  /* --plugin brought it, so it takes only the cells that suit it */
};

struct plan_model {
    const char *argument;
    struct model_source source;
    struct model *read;       /* from the config alone; NULL if that failed */
    struct error unreadable;  /* why it did */
    struct question *answers; /* one for each tp at which it is served, or none */
    size_t answer_count;
    const struct model *model; /* the one that completes a log: `read`, or else an answer's */
    struct serving logged;     /* the split that a log shows for it; tp is 0 if none does */
};

struct plan {
    const struct options *options;
    bool tuning; /* what cannot be tuned is refused, and not only warned of */
    bool optional_races;
    bool narrowed; /* --kernel chose the kernels */
    struct serving serving;
    struct lora_serving lora;
    json_t *batches;      /* NULL: each kernel's own */
    json_t *traffic_keys; /* to add to a kernel's own; may be NULL */
    struct question *questions;
    size_t question_count;
    size_t cells;
    struct plan_kernel *kernels;
    size_t kernel_count;
    struct plan_model *models;
    size_t model_count;
    json_t *result;
    json_t *noted; /* the set of what `plan_note` has appended */
};

MUST_CHECK bool plan_start(struct plan *plan, struct error *error);
/* Hands over the result, or NULL unless `ok`, and frees the rest. */
json_t *plan_finish(struct plan *plan, bool ok, struct error *error);

/* Appends to one of the result's arrays, unless it is there already. Takes over `item`. */
bool plan_note(struct plan *plan, const char *array, json_t *item);
void plan_warn(struct plan *plan, const char *format, ...) PRINTF_LIKE(2, 3);
/* Fails when tuning, and else warns. */
MUST_CHECK bool plan_refuse(struct plan *plan, struct error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Appends a row to "layers", with the sizes of `problem`, and returns it (borrowed). */
json_t *plan_add_row(struct plan *plan, const char *layer, const json_t *problem);
/* A row's "kind": that of the kernel's layout, else "dense", "moe" or "custom". */
const char *plan_kind_of(const struct kernel *kernel);
/* Whether the kernel computes a problem of this work: an operation, or a custom kernel's name. */
bool plan_kernel_takes(const struct plan_kernel *kernel, const char *work, const json_t *problem);
/* A new problem of the kernel: `fields`, completed with routing, with dtype (`dtype` unless a flag
 * says otherwise) and with its defaults. */
json_t *plan_whole_problem(const struct plan *plan, const struct kernel *kernel,
                           const json_t *fields, const char *dtype, struct error *error);
/* Gives the kernel that problem. A `row` that names a model becomes one of the problem's uses. */
MUST_CHECK bool plan_add_problem(struct plan *plan, struct plan_kernel *kernel,
                                 const json_t *fields, const char *dtype, json_t *row,
                                 struct error *error);
/* The same for every kernel that takes it. */
MUST_CHECK bool plan_offer(struct plan *plan, const char *work, const json_t *fields,
                           const char *dtype, json_t *row, struct error *error);

/* The `index`th --tp, or its default. */
int64_t plan_tp_at(const struct plan *plan, size_t index);
/* Reads --batch-sizes and --traffic. */
MUST_CHECK bool plan_read_batches(struct plan *plan, struct error *error);
/* A new array of the batch sizes at which a kernel is tuned. */
json_t *plan_batches_of(const struct plan *plan, const struct plan_kernel *kernel);
/* Says so if a server's steps can be larger than any of those. 0 is an unknown budget. */
void plan_mention_budget(const struct plan *plan, int64_t token_budget);

/* Appends a row for a layer of a model at `tp`, and returns it (borrowed). */
json_t *plan_add_model_row(struct plan *plan, const struct model *model, int64_t tp,
                           const char *layer, int64_t count, const char *kind, const json_t *sizes);
/* These two add what a split of a model runs beside its GEMMs.
 * `*tuned` is set if a kernel takes one. */
MUST_CHECK bool plan_add_mamba(struct plan *plan, const struct model *model, int64_t tp,
                               const struct split *split, bool *tuned, struct error *error);
MUST_CHECK bool plan_add_lora(struct plan *plan, const struct model *model,
                              const struct serving *serving, const struct split *split, bool *tuned,
                              struct error *error);
/* Warns if the file of these experts also serves another format. */
void plan_warn_of_format(struct plan *plan, const struct model *model,
                         const struct rank_layer *layer);
/* Completes a missed MoE file, whose name shows only some fields of a problem. */
MUST_CHECK bool plan_add_logged_experts(struct plan *plan, const struct serving_log *log,
                                        const json_t *shown, struct error *error);

/* The sources of problems, in the order in which they run. */
MUST_CHECK bool plan_read_lora(struct plan *plan, struct error *error);
MUST_CHECK bool plan_open_models(struct plan *plan, struct error *error);
MUST_CHECK bool plan_add_shapes(struct plan *plan, struct error *error);
MUST_CHECK bool plan_add_logs(struct plan *plan, struct error *error);
MUST_CHECK bool plan_add_models(struct plan *plan, struct error *error);
