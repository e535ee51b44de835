/* Walks a config's decoder layers one by one, since a checkpoint may quantise each differently. */
#pragma once

#include "common/model/fields.h"
#include "common/model/model.h"
#include "common/model/quantisation.h"

#define EXPERT_COUNT_KEYS "num_experts|num_local_experts|n_routed_experts|moe_num_experts"

struct builder {
    struct fields fields;
    struct quantisation *quantisation;
    struct model *model;
    int64_t index;
    int64_t hidden;
    const char *draft_prefixes; /* while a draft layer is built, its names ("a|b"); else NULL */
    int64_t mixers_left_out;    /* layers whose attention, or what replaces it, is not known */
};

/* For `key`, see fields.h. A size is required. */
int64_t builder_size(struct builder *builder, const char *key);
int64_t builder_optional(struct builder *builder, const char *key, int64_t fallback);
bool builder_has(const struct builder *builder, const char *key);
/* This layer's word in a list that has one for each layer; NULL if there is no such list. */
const char *builder_layer_type(struct builder *builder, const char *key);
/* Whether `list` has this number. */
bool builder_lists(struct builder *builder, const json_t *list, const char *key, int64_t number);

struct extent extent_whole(int64_t width);
struct extent extent_split(int64_t units, int64_t unit_size, const char *what);
struct model_layer builder_linear(struct extent output, struct extent input);
/* A server calls the module `parent.module`; where it merges several, the checkpoint calls the
 * first `parent.stored` (else NULL). `parent` and `stored` may list alternatives ("a|b"). */
void builder_add_layer(struct builder *builder, const char *parent, const char *module,
                       const char *stored, struct model_layer layer);
