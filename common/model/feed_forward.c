#include "common/model/feed_forward.h"

#include "common/base/text.h"

#include <glib.h>
#include <inttypes.h>

#define TOP_K                                                                                      \
    "num_experts_per_tok|top_k_experts|num_experts_per_token|experts_per_token|moe_topk|"          \
    "moe_top_k|moe_k"
#define SHARED_EXPERTS                                                                             \
    "n_shared_experts|num_shared_experts|moe_num_shared_experts|num_shared_expert"
#define LATENT_WIDTH "moe_latent_size|routed_expert_hidden_size"

static void add_mlp(struct builder *builder, const char *parent, int64_t width, bool ungated,
                    bool shared) {
    struct extent hidden = extent_whole(builder->hidden);
    struct extent inner = extent_split(width, 1, shared ? "shared-expert columns" : "MLP columns");
    struct model_layer up = builder_linear(inner, hidden), down = builder_linear(hidden, inner);
    if (!ungated)
        up.outputs[1] = inner;
    if (shared) {
        up.name = ungated ? "shared_experts.up_proj" : "shared_experts.gate_up_proj";
        down.name = "shared_experts.down_proj";
    }
    builder_add_layer(builder, parent, ungated ? "up_proj" : "gate_up_proj",
                      ungated ? NULL : "gate_proj", up);
    builder_add_layer(builder, parent, "down_proj", NULL, down);
}

void feed_forward_mlp(struct builder *builder, const struct feed_forward *style, int64_t times) {
    add_mlp(builder, style->mlp, times * builder_size(builder, style->mlp_width), style->ungated,
            false);
}

void feed_forward_routed(struct builder *builder, const struct feed_forward *style) {
    int64_t latent = builder_optional(builder, LATENT_WIDTH, 0);
    struct extent width =
        extent_split(builder_size(builder, style->expert_width), 1, "expert columns");
    struct model_layer layer =
        builder_linear(width, extent_whole(latent ? latent : builder->hidden));
    layer.name = builder->draft_prefixes ? "draft.experts" : "experts";
    layer.experts = builder_size(builder, EXPERT_COUNT_KEYS);
    layer.top_k = builder_size(builder, TOP_K);
    layer.bias = style->bias;
    layer.ungated = style->ungated;
    layer.latent = latent;
    if (layer.top_k > layer.experts)
        fields_fail(&builder->fields, "num_experts_per_tok is more than the number of experts");
    builder_add_layer(builder, style->moe,
                      style->ungated ? "experts.0.up_proj" : "experts.0.gate_proj", "experts.0.w1",
                      layer);
}

static int64_t shared_width(struct builder *builder, const struct feed_forward *style) {
    if (!style->shared)
        return 0;
    if (builder_has(builder, style->shared_width))
        return builder_optional(builder, style->shared_width, 0);
    return builder_optional(builder, SHARED_EXPERTS, 0) *
           builder_size(builder, style->expert_width);
}

void feed_forward_experts(struct builder *builder, const struct feed_forward *style) {
    int64_t shared = shared_width(builder, style);
    struct extent latent = extent_whole(builder_optional(builder, LATENT_WIDTH, 0));
    struct extent hidden = extent_whole(builder->hidden);
    if (shared)
        add_mlp(builder, style->shared, shared, style->ungated, true);
    if (latent.unit_size) {
        builder_add_layer(builder, style->moe, "fc1_latent_proj", NULL,
                          builder_linear(latent, hidden));
        builder_add_layer(builder, style->moe, "fc2_latent_proj", NULL,
                          builder_linear(hidden, latent));
    }
    feed_forward_routed(builder, style);
}

/* Step's configs list the layers in one text: "3,4,5". */
static bool is_enumerated(const char *list, int64_t index) {
    char number[24], **words = g_strsplit_set(list, ", ", MODEL_MAX_LAYERS * 2);
    snprintf(number, sizeof number, "%" PRId64, index);
    bool found = g_strv_contains((const char *const *)words, number);
    g_strfreev(words);
    return found;
}

/* Families say in many ways which layers have experts, and no key means two things. */
static bool has_experts(struct builder *builder) {
    struct fields *fields = &builder->fields;
    const char *type = builder_layer_type(builder, "mlp_layer_types");
    const char *enumerated = fields_text(fields, "moe_layers_enum", NULL);
    int64_t index = builder->index;
    if (type || enumerated)
        return type ? !text_equal(type, "dense") : is_enumerated(enumerated, index);
    if (json_is_array(fields_find(fields, "moe_layer_freq")))
        return builder_optional(builder, "moe_layer_freq", 0);
    const char *first = "first_k_dense_replace|num_dense_layers|moe_layer_start_index";
    const char *step = "decoder_sparse_step|interleave_moe_layer_step|moe_layer_interval";
    return index >= builder_optional(builder, first, 0) &&
           index % builder_optional(builder, "moe_layer_freq|expert_layer_period", 1) ==
               builder_optional(builder, "expert_layer_offset", 0) &&
           (index + 1) % builder_optional(builder, step, 1) == 0 &&
           !builder_lists(builder, fields_array(fields, "mlp_only_layers"), "mlp_only_layers",
                          index);
}

void feed_forward_add(struct builder *builder, const struct feed_forward *style) {
    /* A top-k without a number of experts is a fault, and no sign of a dense model. */
    bool routed = style->moe && builder_optional(builder, EXPERT_COUNT_KEYS "|" TOP_K, 0) > 1;
    if (routed && has_experts(builder))
        feed_forward_experts(builder, style);
    else
        feed_forward_mlp(builder, style, 1);
}
