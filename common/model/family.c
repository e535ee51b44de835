#include "common/model/family.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/fields.h"

#include <inttypes.h>
#include <string.h>

/* Walks the decoder layers one by one, since a checkpoint may quantise each differently. */
struct builder {
    struct fields fields;
    struct quantisation *quantisation;
    struct model *model;
    int64_t index;
    int64_t hidden;
};

struct family {
    const char *architectures; /* each up to its "For", between spaces */
    const char *model_types;
    void (*attention)(struct builder *builder);
    void (*feed_forward)(struct builder *builder);
};

static int64_t size(struct builder *builder, const char *key) {
    return fields_size(&builder->fields, key);
}

static int64_t optional(struct builder *builder, const char *key, int64_t fallback) {
    return fields_int(&builder->fields, key, fallback, fallback ? 1 : 0);
}

static struct extent whole(int64_t width) {
    return (struct extent){1, width, SHARING_WHOLE};
}

static struct extent split(int64_t units, int64_t unit_size, const char *what) {
    return (struct extent){units, unit_size, SHARING_SPLIT, what};
}

/* The server calls the module `parent.module`; where it merges several, the checkpoint calls the first
 * `parent.stored`. */
static void add(struct builder *builder, const char *parent, const char *module, const char *stored,
                struct model_layer layer) {
    if (builder->fields.failed)
        return;
    char merged[96], first[96];
    snprintf(merged, sizeof merged, "layers.%" PRId64 ".%s.%s", builder->index, parent, module);
    snprintf(first, sizeof first, "layers.%" PRId64 ".%s.%s", builder->index, parent,
             stored ? stored : "");
    const char *names[] = {merged, first};
    if (!quantisation_scheme(builder->quantisation, names, stored ? 2 : 1, &layer.scheme,
                             &layer.excluded, builder->fields.error)) {
        builder->fields.failed = true;
        return;
    }
    layer.name = layer.name ? layer.name : module;
    layer.count = 1;
    struct model *model = builder->model;
    for (size_t i = 0; i < model->layer_count; i++) {
        if (text_equal(model->layers[i].name, layer.name) &&
            scheme_equal(&model->layers[i].scheme, &layer.scheme)) {
            model->layers[i].count++;
            return;
        }
    }
    *ARRAY_APPEND(model->layers, model->layer_count) = layer;
}

static struct model_layer linear(struct extent output, struct extent input) {
    return (struct model_layer){.outputs = {output}, .input = input};
}

static void add_attention(struct builder *builder, int64_t query_copies) {
    int64_t heads = size(builder, "num_attention_heads");
    int64_t head = optional(builder, "head_dim", 0);
    if (!head && builder->hidden % heads)
        fields_fail(&builder->fields,
                    "head_dim is missing, and num_attention_heads does not divide hidden_size");
    head = head ? head : builder->hidden / heads;
    struct extent shared = {optional(builder, "num_key_value_heads", heads), head,
                            SHARING_SPLIT_OR_COPY, "key-value heads"};
    add(builder, "self_attn", "qkv_proj", "q_proj",
        (struct model_layer){
            .outputs = {split(heads, query_copies * head, "attention heads"), shared, shared},
            .input = whole(builder->hidden)});
    add(builder, "self_attn", "o_proj", NULL,
        linear(whole(builder->hidden), split(heads, head, "attention heads")));
}

static void grouped_attention(struct builder *builder) {
    add_attention(builder, 1);
}

static void latent_attention(struct builder *builder) {
    const char *what = "attention heads";
    int64_t heads = size(builder, "num_attention_heads");
    int64_t q_rank = optional(builder, "q_lora_rank", 0), kv_rank = size(builder, "kv_lora_rank");
    int64_t plain = size(builder, "qk_nope_head_dim"), rotary = size(builder, "qk_rope_head_dim");
    int64_t value = size(builder, "v_head_dim");
    struct extent hidden = whole(builder->hidden), query = split(heads, plain + rotary, what);
    if (q_rank) {
        add(builder, "self_attn", "fused_qkv_a_proj", "q_a_proj",
            (struct model_layer){.outputs = {whole(q_rank), whole(kv_rank + rotary)},
                                 .input = hidden});
        add(builder, "self_attn", "q_b_proj", NULL, linear(query, whole(q_rank)));
    } else {
        add(builder, "self_attn", "q_proj", NULL, linear(query, hidden));
        add(builder, "self_attn", "kv_a_proj_with_mqa", NULL,
            linear(whole(kv_rank + rotary), hidden));
    }
    add(builder, "self_attn", "kv_b_proj", NULL,
        linear(split(heads, plain + value, what), whole(kv_rank)));
    add(builder, "self_attn", "o_proj", NULL, linear(hidden, split(heads, value, what)));
    int64_t index_heads = optional(builder, "index_n_heads", 0);
    if (index_heads && q_rank)
        add(builder, "self_attn", "indexer.wq_b", NULL,
            linear(whole(index_heads * size(builder, "index_head_dim")), whole(q_rank)));
}

static bool has_full_attention(struct builder *builder) {
    const json_t *types = fields_array(&builder->fields, "layer_types");
    if (!types)
        return (builder->index + 1) % optional(builder, "full_attention_interval", 4) == 0;
    const char *type = json_string_value(json_array_get(types, (size_t)builder->index));
    if (!text_equal(type, "full_attention") && !text_equal(type, "linear_attention"))
        fields_fail(&builder->fields,
                    "layer_types needs full_attention or linear_attention for layer %" PRId64,
                    builder->index);
    return text_equal(type, "full_attention");
}

static void hybrid_attention(struct builder *builder) {
    if (has_full_attention(builder)) {
        add_attention(builder, fields_flag(&builder->fields, "attn_output_gate", true) ? 2 : 1);
        return;
    }
    struct extent hidden = whole(builder->hidden);
    struct extent key = split(size(builder, "linear_num_key_heads"),
                              size(builder, "linear_key_head_dim"), "linear-attention key heads");
    struct extent value =
        split(size(builder, "linear_num_value_heads"), size(builder, "linear_value_head_dim"),
              "linear-attention value heads");
    add(builder, "linear_attn", "in_proj_qkvz", "in_proj_qkv",
        (struct model_layer){.outputs = {key, key, value, value}, .input = hidden});
    struct model_layer gates = linear(split(value.units, 2, value.what), hidden);
    gates.seldom_quantised = true;
    add(builder, "linear_attn", "in_proj_ba", "in_proj_b", gates);
    add(builder, "linear_attn", "out_proj", NULL, linear(hidden, value));
}

static void add_mlp(struct builder *builder, const char *parent, int64_t width, bool shared) {
    struct extent hidden = whole(builder->hidden);
    struct extent inner = split(width, 1, shared ? "shared-expert columns" : "MLP columns");
    add(builder, parent, "gate_up_proj", "gate_proj",
        (struct model_layer){.name = shared ? "shared_experts.gate_up_proj" : NULL,
                             .outputs = {inner, inner},
                             .input = hidden});
    add(builder, parent, "down_proj", NULL,
        (struct model_layer){.name = shared ? "shared_experts.down_proj" : NULL,
                             .outputs = {hidden},
                             .input = inner});
}

static void add_experts(struct builder *builder, const char *parent, const char *first_weight,
                        int64_t experts, int64_t width, bool bias) {
    int64_t top_k = size(builder, "num_experts_per_tok");
    if (top_k > experts)
        fields_fail(&builder->fields, "num_experts_per_tok is more than the number of experts");
    struct model_layer layer = linear(split(width, 1, "expert columns"), whole(builder->hidden));
    layer.name = "experts";
    layer.experts = experts;
    layer.top_k = top_k;
    layer.bias = bias;
    add(builder, parent, first_weight, NULL, layer);
}

static void dense_mlp(struct builder *builder) {
    add_mlp(builder, "mlp", size(builder, "intermediate_size"), false);
}

static void mixtral_experts(struct builder *builder) {
    add_experts(builder, "block_sparse_moe", "experts.0.w1", size(builder, "num_local_experts"),
                size(builder, "intermediate_size"), false);
}

static void gpt_oss_experts(struct builder *builder) {
    add_experts(builder, "mlp", "experts.0.gate_proj", size(builder, "num_local_experts"),
                size(builder, "intermediate_size"), true);
}

static void llama4_experts(struct builder *builder) {
    if ((builder->index + 1) % optional(builder, "interleave_moe_layer_step", 1)) {
        add_mlp(builder, "feed_forward", size(builder, "intermediate_size_mlp"), false);
        return;
    }
    int64_t width = size(builder, "intermediate_size");
    add_mlp(builder, "feed_forward.shared_expert", width, true);
    add_experts(builder, "feed_forward", "experts.0.gate_proj", size(builder, "num_local_experts"),
                width, false);
}

static void deepseek_experts(struct builder *builder) {
    int64_t experts = optional(builder, "n_routed_experts", 0);
    if (!experts || builder->index < optional(builder, "first_k_dense_replace", 0) ||
        builder->index % optional(builder, "moe_layer_freq", 1)) {
        dense_mlp(builder);
        return;
    }
    int64_t width = size(builder, "moe_intermediate_size");
    int64_t shared = optional(builder, "n_shared_experts", 0);
    if (shared)
        add_mlp(builder, "mlp.shared_experts", shared * width, true);
    add_experts(builder, "mlp", "experts.0.gate_proj", experts, width, false);
}

static bool is_mlp_only(struct builder *builder) {
    const json_t *layers = fields_array(&builder->fields, "mlp_only_layers");
    for (size_t i = 0; i < json_array_size(layers) && !builder->fields.failed; i++) {
        int64_t index;
        if (i == MODEL_MAX_LAYERS || !json_to_int(json_array_get(layers, i), &index))
            fields_fail(&builder->fields, "mlp_only_layers must list layer numbers");
        else if (index == builder->index)
            return true;
    }
    return (builder->index + 1) % optional(builder, "decoder_sparse_step", 1) != 0;
}

static void qwen_experts(struct builder *builder) {
    if (is_mlp_only(builder)) {
        dense_mlp(builder);
        return;
    }
    int64_t shared = optional(builder, "shared_expert_intermediate_size", 0);
    if (shared)
        add_mlp(builder, "mlp.shared_expert", shared, true);
    /* Transformers 5 saves the count under Mixtral's key. */
    int64_t experts = optional(builder, "num_local_experts", 0);
    add_experts(builder, "mlp", "experts.0.gate_proj",
                experts ? experts : size(builder, "num_experts"),
                size(builder, "moe_intermediate_size"), false);
}

static const struct family families[] = {
    {"Llama LLaMA Mistral Ministral3 Qwen2 Qwen3 Qwen2VL Qwen2_5_VL Qwen3VL",
     "llama mistral ministral3 qwen2 qwen3", grouped_attention, dense_mlp},
    {"Mixtral MiniMaxM2", "mixtral minimax_m2", grouped_attention, mixtral_experts},
    {"GptOss", "gpt_oss", grouped_attention, gpt_oss_experts},
    {"Llama4", "llama4 llama4_text", grouped_attention, llama4_experts},
    {"Qwen2Moe Qwen3Moe Qwen3VLMoe Qwen3OmniMoe", "qwen2_moe qwen3_moe", grouped_attention,
     qwen_experts},
    {"Qwen3Next Qwen3_5Moe", "qwen3_next qwen3_5_moe qwen3_5_moe_text", hybrid_attention,
     qwen_experts},
    {"Qwen3_5", "qwen3_5 qwen3_5_text", hybrid_attention, dense_mlp},
    {"Glm4Moe Glm4vMoe", "glm4_moe", grouped_attention, deepseek_experts},
    {"DeepseekV2 DeepseekV3 DeepseekV32 KimiVL KimiK25 Glm4MoeLite GlmMoeDsa",
     "deepseek_v2 deepseek_v3 deepseek_v32 kimi_k2 glm4_moe_lite glm_moe_dsa", latent_attention,
     deepseek_experts},
};

static bool has_word(const char *words, const char *word, size_t length) {
    for (; *words; words += strspn(words, " ")) {
        size_t span = strcspn(words, " ");
        if (span == length && !memcmp(words, word, length))
            return true;
        words += span;
    }
    return false;
}

const struct family *family_of_architecture(const char *architecture) {
    const char *task = architecture ? strstr(architecture, "For") : NULL;
    for (size_t i = 0; task && i < ARRAY_LENGTH(families); i++)
        if (has_word(families[i].architectures, architecture, (size_t)(task - architecture)))
            return &families[i];
    return NULL;
}

const struct family *family_of_type(const char *model_type) {
    for (size_t i = 0; model_type && i < ARRAY_LENGTH(families); i++)
        if (has_word(families[i].model_types, model_type, strlen(model_type)))
            return &families[i];
    return NULL;
}

bool family_add_layers(const struct family *family, const json_t *config,
                       struct quantisation *quantisation, struct model *model,
                       struct error *error) {
    struct builder builder = {{config, error}, quantisation, model};
    builder.hidden = size(&builder, "hidden_size");
    int64_t layers = size(&builder, "num_hidden_layers");
    if (layers > MODEL_MAX_LAYERS)
        fields_fail(&builder.fields, "num_hidden_layers is over the limit of %d", MODEL_MAX_LAYERS);
    for (; builder.index < layers && !builder.fields.failed; builder.index++) {
        family->attention(&builder);
        family->feed_forward(&builder);
    }
    return !builder.fields.failed;
}
