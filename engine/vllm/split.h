/* A model's layers as one rank of a vLLM server holds them. */
#pragma once

#include "common/model/model.h"

/* What decides how vLLM serves a checkpoint. */
struct serving {
    int64_t tp;
    bool ep;
    const char *backend; /* "xpu", "cuda" or "rocm"; NULL if unknown */
    bool recent;         /* the vLLM is known to be 0.35 or later */
};

struct rank_layer {
    const struct model_layer *source;
    int64_t n, k;                    /* of an MoE layer, an expert's width and its input's */
    int64_t experts, ep;             /* 0 for a dense layer */
    struct scheme scheme;            /* with the block or group size that the kernel gets */
    int64_t slices[LAYER_MAX_PARTS]; /* of a dense layer, the parts of n; ends at the first 0 */
    bool last_ranks;                 /* these experts are the smaller share of an uneven split */
};

struct split {
    struct rank_layer *layers; /* of the model's, which must outlive them */
    size_t layer_count;
    struct mamba mamba; /* a rank's heads and groups */
    bool speculates;    /* its draft layers run */
    char *refusal; /* NULL, or why the quantisation does not allow this split, and what would */
    char *caution; /* NULL, or a sign that the served checkpoint may be padded */
};

/* Fails if the ranks do not divide the model's heads, widths or experts, and says what would.
 * A model that vLLM built is split already. */
MUST_CHECK bool model_split(const struct model *model, const struct serving *serving,
                            struct split *split, struct error *error);
void split_free(struct split *split);
/* Halves the group size of experts until it divides both their sides, as vLLM does for all but
 * compressed-tensors. Returns whether it then does. */
bool rank_layer_fit_group(struct rank_layer *layer);
/* The format that the name of these experts' file is usually taken for. */
enum quant quant_of_file(enum quant quant);
/* A new problem (docs/runners.md) of `operation`, without dtype and routing; NULL if that operation
 * does not compute the layer. */
json_t *rank_layer_problem(const struct rank_layer *layer, const char *operation);
