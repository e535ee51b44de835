#include "common/model/mixers.h"

#include "common/base/text.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

#define HEADS "num_attention_heads|n_head|n_heads|num_heads"
#define SHARED_HEADS "num_key_value_heads|num_kv_heads|n_kv_heads|multi_query_group_num"
#define HEAD_SIZE "head_dim|attention_head_dim|kv_channels"
#define MAMBA_HEADS "mamba_num_heads|mamba_n_heads|n_mamba_heads"

/* The keys of one kind of attention layer. */
struct attention_keys {
    const char *heads, *shared_heads, *head_size, *value_size;
};

static const struct attention_keys usual_keys = {HEADS, SHARED_HEADS, HEAD_SIZE, "v_head_dim"};

static void add_attention(struct builder *builder, const char *parent,
                          const struct attention_keys *keys, int64_t query_copies) {
    int64_t heads = builder_size(builder, keys->heads);
    int64_t head = builder_optional(builder, keys->head_size, 0);
    if (!head && builder->hidden % heads)
        fields_fail(&builder->fields,
                    "head_dim is missing, and num_attention_heads does not divide hidden_size");
    head = head ? head : builder->hidden / heads;
    bool one_shared = fields_flag(&builder->fields, "multi_query", false);
    struct extent key = {builder_optional(builder, keys->shared_heads, one_shared ? 1 : heads),
                         head, SHARING_SPLIT_OR_COPY, "key-value heads"};
    struct extent value = key, hidden = extent_whole(builder->hidden);
    value.unit_size = builder_optional(builder, keys->value_size, head);
    struct extent query = extent_split(heads, query_copies * head, "attention heads");
    builder_add_layer(builder, parent, "qkv_proj", "q_proj",
                      (struct model_layer){.outputs = {query, key, value}, .input = hidden});
    builder_add_layer(builder, parent, "o_proj", NULL,
                      builder_linear(hidden, extent_split(heads, value.unit_size, query.what)));
}

void mixer_attention_in(struct builder *builder, const char *parent) {
    add_attention(builder, parent, &usual_keys, 1);
}

void mixer_grouped_attention(struct builder *builder) {
    mixer_attention_in(builder, "self_attn");
}

void mixer_gemma_attention(struct builder *builder) {
    struct attention_keys global = {HEADS, SHARED_HEADS, "global_head_dim|" HEAD_SIZE, ""};
    if (fields_flag(&builder->fields, "attention_k_eq_v", false))
        global.shared_heads = "num_global_key_value_heads|" SHARED_HEADS;
    const char *type = builder_layer_type(builder, "layer_types");
    bool is_global = type ? text_equal(type, "full_attention") : (builder->index + 1) % 6 == 0;
    add_attention(builder, "self_attn", is_global ? &global : &usual_keys, 1);
}

/* A layer without an indexer of its own reuses the choice of the last one. */
static bool has_indexer(struct builder *builder) {
    const char *type = builder_layer_type(builder, "indexer_types");
    const char *pattern = fields_text(&builder->fields, "index_topk_pattern", NULL);
    if (type)
        return text_equal(type, "full");
    if (pattern)
        return strnlen(pattern, MODEL_MAX_LAYERS) <= (size_t)builder->index ||
               pattern[builder->index] != 'S';
    int64_t since =
        builder->index + 1 - fields_int(&builder->fields, "index_skip_topk_offset", 2, 0);
    return since <= 0 || since % builder_optional(builder, "index_topk_freq", 1) == 0;
}

void mixer_latent_attention(struct builder *builder) {
    const char *what = "attention heads";
    int64_t heads = builder_size(builder, "num_attention_heads");
    int64_t q_rank = builder_optional(builder, "q_lora_rank", 0),
            kv_rank = builder_size(builder, "kv_lora_rank");
    int64_t plain = builder_size(builder, "qk_nope_head_dim"),
            rotary = builder_size(builder, "qk_rope_head_dim");
    int64_t value = builder_size(builder, "v_head_dim");
    struct extent hidden = extent_whole(builder->hidden),
                  query = extent_split(heads, plain + rotary, what);
    if (q_rank) {
        builder_add_layer(
            builder, "self_attn", "fused_qkv_a_proj", "q_a_proj",
            (struct model_layer){.outputs = {extent_whole(q_rank), extent_whole(kv_rank + rotary)},
                                 .input = hidden});
        builder_add_layer(builder, "self_attn", "q_b_proj", NULL,
                          builder_linear(query, extent_whole(q_rank)));
    } else {
        builder_add_layer(builder, "self_attn", "q_proj", NULL, builder_linear(query, hidden));
        builder_add_layer(builder, "self_attn", "kv_a_proj_with_mqa", NULL,
                          builder_linear(extent_whole(kv_rank + rotary), hidden));
    }
    builder_add_layer(
        builder, "self_attn", "kv_b_proj", NULL,
        builder_linear(extent_split(heads, plain + value, what), extent_whole(kv_rank)));
    builder_add_layer(builder, "self_attn", "o_proj", NULL,
                      builder_linear(hidden, extent_split(heads, value, what)));
    int64_t index_heads = builder_optional(builder, "index_n_heads", 0);
    if (!index_heads || !q_rank || !has_indexer(builder))
        return;
    struct extent indexer = extent_whole(index_heads * builder_size(builder, "index_head_dim"));
    builder_add_layer(builder, "self_attn", "indexer.wq_b", NULL,
                      builder_linear(indexer, extent_whole(q_rank)));
}

/* DeepSeek-V4's, without its compressors and its batched wo_a, which are no plain GEMMs. */
static void add_low_rank_attention(struct builder *builder) {
    int64_t head = builder_size(builder, HEAD_SIZE);
    struct extent hidden = extent_whole(builder->hidden);
    struct extent rank = extent_whole(builder_size(builder, "q_lora_rank"));
    struct extent query = extent_split(builder_size(builder, HEADS), head, "attention heads");
    struct extent output = extent_split(builder_size(builder, "o_groups"),
                                        builder_size(builder, "o_lora_rank"), "output groups");
    builder_add_layer(builder, "attn", "fused_wqa_wkv", "wq_a",
                      (struct model_layer){.outputs = {rank, extent_whole(head)}, .input = hidden});
    builder_add_layer(builder, "attn", "wq_b", NULL, builder_linear(query, rank));
    builder_add_layer(builder, "attn", "wo_b", NULL, builder_linear(hidden, output));
    if (builder_optional(builder, "compress_ratios", 0) != 4)
        return;
    int64_t indexer =
        builder_size(builder, "index_n_heads") * builder_size(builder, "index_head_dim");
    builder_add_layer(builder, "attn", "indexer.wq_b", NULL,
                      builder_linear(extent_whole(indexer), rank));
}

static void add_linear_attention(struct builder *builder) {
    struct extent hidden = extent_whole(builder->hidden);
    struct extent key =
        extent_split(builder_size(builder, "linear_num_key_heads"),
                     builder_size(builder, "linear_key_head_dim"), "linear-attention key heads");
    struct extent value = extent_split(builder_size(builder, "linear_num_value_heads"),
                                       builder_size(builder, "linear_value_head_dim"),
                                       "linear-attention value heads");
    builder_add_layer(builder, "linear_attn", "in_proj_qkvz", "in_proj_qkv",
                      (struct model_layer){.outputs = {key, key, value, value}, .input = hidden});
    struct extent gate = extent_split(value.units, 1, value.what);
    struct model_layer gates = {.outputs = {gate, gate}, .input = hidden, .seldom_quantised = true};
    builder_add_layer(builder, "linear_attn", "in_proj_ba", "in_proj_b", gates);
    builder_add_layer(builder, "linear_attn", "out_proj", NULL, builder_linear(hidden, value));
}

void mixer_hybrid_attention(struct builder *builder) {
    const char *type = builder_layer_type(builder, "layer_types");
    if (type && !text_is_choice(type, "full_attention|linear_attention"))
        fields_fail(&builder->fields,
                    "layer_types needs full_attention or linear_attention for layer %" PRId64,
                    builder->index);
    if (type ? text_equal(type, "linear_attention")
             : (builder->index + 1) % builder_optional(builder, "full_attention_interval", 4))
        add_linear_attention(builder);
    else
        add_attention(builder, "self_attn", &usual_keys,
                      fields_flag(&builder->fields, "attn_output_gate", true) ? 2 : 1);
}

void mixer_mamba(struct builder *builder, const char *parent, const char *state_dtype) {
    struct mamba *mamba = &builder->model->mamba;
    mamba->count++;
    mamba->heads = builder_size(builder, MAMBA_HEADS);
    mamba->head_size = text_equal(fields_text(&builder->fields, "mamba_d_head", NULL), "auto")
                           ? builder_size(builder, "mamba_expand") * builder->hidden / mamba->heads
                           : builder_size(builder, "mamba_head_dim|mamba_d_head|mamba_headdim");
    mamba->state_size = builder_size(builder, "ssm_state_size|mamba_d_state|mamba_state_dim");
    mamba->groups =
        builder_optional(builder, "n_groups|mamba_n_groups|mamba_ngroups|mamba_num_groups", 8);
    mamba->state_dtype = g_intern_string(state_dtype);
    if (!mamba->head_size || !text_is_choice(state_dtype, "float32|float16|bfloat16"))
        fields_fail(&builder->fields, "the Mamba layers' head size or state dtype is not valid");
    struct extent hidden = extent_whole(builder->hidden);
    struct extent inner = extent_split(mamba->heads, mamba->head_size, "Mamba heads");
    struct extent steps = extent_split(mamba->heads, 1, inner.what);
    struct extent states = {mamba->groups, mamba->state_size, SHARING_SPLIT_OR_COPY,
                            "Mamba groups"};
    builder_add_layer(
        builder, parent, "in_proj", NULL,
        (struct model_layer){.outputs = {inner, inner, states, states, steps}, .input = hidden});
    builder_add_layer(builder, parent, "out_proj", NULL, builder_linear(hidden, inner));
}

/* "attention", "mamba", "both", or another word for what is neither. */
static const char *usual_layer_type(struct builder *builder) {
    const json_t *linear = fields_member(builder->fields.object, "linear_attn_config");
    const json_t *from_one = fields_member(linear, "full_attn_layers");
    const json_t *from_zero = fields_find(&builder->fields, "attn_layer_indices|full_attn_idxs");
    const char *type = builder_layer_type(builder, "layer_types");
    int64_t period = builder_optional(builder, "attn_layer_period", 0);
    bool attends;
    if (type)
        attends = strstr(type, "attention") && !strstr(type, "linear");
    else if (from_one || from_zero)
        attends = builder_lists(builder, from_one ? from_one : from_zero, "the attention layers",
                                builder->index + (from_one ? 1 : 0));
    else if (period)
        attends = builder->index % period == builder_optional(builder, "attn_layer_offset", 0);
    else
        return builder_has(builder, MAMBA_HEADS) ? "both" : "attention";
    return attends ? "attention" : builder_has(builder, MAMBA_HEADS) ? "mamba" : "other";
}

static void add_usual_attention(struct builder *builder) {
    static const struct attention_keys windowed = {
        "swa_num_attention_heads|" HEADS, "swa_num_key_value_heads|" SHARED_HEADS,
        "swa_head_dim|" HEAD_SIZE, "swa_v_head_dim|v_head_dim"};
    if (builder_has(builder, "o_lora_rank"))
        add_low_rank_attention(builder);
    else if (builder_has(builder, "kv_lora_rank"))
        mixer_latent_attention(builder);
    else
        add_attention(
            builder, "self_attn",
            builder_optional(builder, "hybrid_layer_pattern", 0) ? &windowed : &usual_keys, 1);
}

void mixer_usual(struct builder *builder) {
    if (builder_has(builder, "linear_num_key_heads") &&
        builder_has(builder, "linear_key_head_dim")) {
        mixer_hybrid_attention(builder);
        return;
    }
    const char *type = usual_layer_type(builder);
    if (text_is_choice(type, "attention|both"))
        add_usual_attention(builder);
    if (text_is_choice(type, "mamba|both"))
        mixer_mamba(builder, "mamba", builder->model->dtype);
    builder->mixers_left_out += text_equal(type, "other");
}
