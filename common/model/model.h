/* A model's matrix multiplications as a server builds them, read from its config.json. */
#pragma once

#include "common/model/scheme.h"

enum {
    MODEL_MAX_LAYERS = 1024,
    MODEL_MAX_TP = 1024,
    LAYER_MAX_PARTS = 4,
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

/* All the layers of one name and scheme. */
struct model_layer {
    const char *name;
    int64_t count;
    struct scheme scheme;
    bool excluded;         /* left unquantised by a quantised checkpoint */
    bool seldom_quantised; /* so --quant leaves it alone */
    struct extent input;
    struct extent outputs[LAYER_MAX_PARTS]; /* ends at the first without units */
    int64_t experts; /* 0 for a dense layer; else the one output is an expert's width */
    int64_t top_k;
    bool bias;
};

struct model {
    char *name;
    const char *dtype; /* "bfloat16" or "float16" */
    char *guess;       /* NULL, or a warning that the architecture was not known by name */
    struct model_layer *layers;
    size_t layer_count;
};

/* From a file, a folder, a built-in name or a Hugging Face id in the local cache. */
struct model *model_open(const char *argument, struct error *error);
struct model *model_from_config(const char *name, const json_t *config, struct error *error);
void model_close(struct model *model);

/* The scheme of the first quantised layer, else an unquantised one. */
const struct scheme *model_scheme(const struct model *model);
/* Describes a checkpoint of the same model that is stored as `quant`. Changes nothing, and returns
 * false, if this one already is. */
bool model_assume(struct model *model, enum quant quant);
