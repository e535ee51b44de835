/* A model's matrix multiplications as a server builds them. */
#pragma once

#include "common/model/scheme.h"
#include "common/model/source.h"

enum {
    MODEL_MAX_LAYERS = 1024,
    MODEL_MAX_TP = 1024,
    LAYER_MAX_PARTS = 8,
};

enum sharing {
    SHARING_WHOLE,         /* every rank holds all of it */
    SHARING_SPLIT,         /* the ranks must divide its units */
    SHARING_SPLIT_OR_COPY, /* with more ranks than units, each rank copies one */
};

/* One side of a weight, or one part of a merged weight's output. */
struct extent {
    int64_t units;
    int64_t unit_size;
    enum sharing sharing;
    const char *what; /* the units, for messages: "attention heads" */
};

/* The experts that the first rank holds. */
struct held_experts {
    int64_t count, width, ep;
    bool uneven; /* the last ranks hold one fewer */
};

/* All the layers of one name, size and scheme. */
struct model_layer {
    const char *name; /* never freed */
    int64_t count;
    struct scheme scheme;
    bool excluded;         /* left unquantised by a quantised checkpoint */
    bool seldom_quantised; /* so --quant leaves it alone */
    bool draft;            /* runs only under speculative decoding */
    struct extent input;
    struct extent outputs[LAYER_MAX_PARTS]; /* ends at the first without units */
    int64_t experts; /* 0 for a dense layer; else the one output is an expert's width */
    int64_t top_k;
    bool bias;
    bool ungated; /* an expert's first GEMM is as wide as the expert, and not twice that */
    bool latent;  /* the experts' input is a latent width, below the hidden size */

    /* Of a model that an engine built for one split. A dense layer's extents are then a rank's. */
    struct held_experts held;
    const char *kernel_class; /* NULL if unknown; never freed */
};

/* A model's Mamba-2 layers, which are all alike. */
struct mamba {
    int64_t count; /* 0 if there are none */
    int64_t heads, head_size, state_size, groups;
    const char *state_dtype; /* never freed */
};

struct model {
    char *name;
    const char *dtype; /* "bfloat16" or "float16" */
    char *guess;       /* NULL, or what was assumed of an architecture that is not known by name */
    struct model_layer *layers;
    size_t layer_count;
    struct mamba mamba;
    bool built;      /* by an engine, for one split: `mamba` is a rank's, and layers have `held` */
    bool speculates; /* its draft layers will run */
};

/* Whether the config is a model's, and within the limits. */
MUST_CHECK bool model_check(const struct model_source *source, struct error *error);
/* Reads the layers from the config alone. */
struct model *model_read(const struct model_source *source, struct error *error);
/* Both steps at once, for the config that a --model argument means. */
struct model *model_open(const char *argument, struct error *error);
void model_close(struct model *model);

/* Adds a layer, or its count to one like it. */
void model_add_layer(struct model *model, const struct model_layer *layer);
/* Unless the model speculates, keeps of its draft only experts that are unlike the model's own,
 * since those alone need a file of their own. */
void model_trim_draft(struct model *model);
/* The scheme of the first quantised layer, else an unquantised one. */
const struct scheme *model_scheme(const struct model *model);
/* Describes a checkpoint of the same model that is stored as `quant`. Changes nothing, and returns
 * false, if this one already is. */
bool model_assume(struct model *model, enum quant quant);
