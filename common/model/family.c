#include "common/model/family.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/feed_forward.h"
#include "common/model/mixers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define WIDTH "intermediate_size"
#define MOE_WIDTH "moe_intermediate_size"
#define ANY_WIDTH WIDTH "|ffn_hidden_size|ffn_dim|n_inner"

struct family {
    const char *architectures; /* each up to its "For", between spaces */
    const char *model_types;
    void (*mixer)(struct builder *builder);
    const struct feed_forward *feed_forward;
    /* The whole layer, or with a mixer the rest of it. NULL: `feed_forward_add`. */
    void (*block)(struct builder *builder, const struct feed_forward *style);
};

static const struct feed_forward dense = {"mlp", WIDTH};
static const struct feed_forward mixtral = {"mlp", WIDTH, "block_sparse_moe", WIDTH};
static const struct feed_forward gpt_oss = {"mlp", WIDTH, "mlp", WIDTH, .bias = true};
static const struct feed_forward gemma = {"mlp", WIDTH, "moe",
                                          MOE_WIDTH "|expert_intermediate_size"};
static const struct feed_forward llama4 = {
    "feed_forward", "intermediate_size_mlp",      "feed_forward",
    WIDTH,          "feed_forward.shared_expert", WIDTH};
static const struct feed_forward qwen = {
    "mlp", WIDTH, "mlp", MOE_WIDTH, "mlp.shared_expert", "shared_expert_intermediate_size"};
static const struct feed_forward deepseek = {"mlp", WIDTH, "mlp", MOE_WIDTH, "mlp.shared_experts",
                                             ""};
static const struct feed_forward nemotron = {"mixer",
                                             WIDTH,
                                             "mixer",
                                             MOE_WIDTH,
                                             "mixer.shared_experts",
                                             "moe_shared_expert_intermediate_size",
                                             .ungated = true};
static const struct feed_forward usual = {
    .mlp = "mlp",
    .mlp_width = "dense_intermediate_size|" ANY_WIDTH "|shared_intermediate_size",
    .moe = "mlp|block_sparse_moe|ffn",
    .expert_width = MOE_WIDTH "|expert_ffn_hidden_size|moe_ffn_hidden_size|" ANY_WIDTH,
    .shared = "mlp.shared_experts|block_sparse_moe.shared_experts|ffn.shared_experts",
    .shared_width = "shared_expert_intermediate_size|moe_shared_expert_intermediate_size|"
                    "shared_intermediate_size|share_expert_dim",
};

/* Gemma's experts work beside the MLP, and not in its place. */
static void gemma_block(struct builder *builder, const struct feed_forward *style) {
    int64_t sharing = builder_optional(builder, "num_kv_shared_layers", 0);
    bool doubled = fields_flag(&builder->fields, "use_double_wide_mlp", false) &&
                   builder->index >= builder_size(builder, "num_hidden_layers") - sharing;
    feed_forward_mlp(builder, style, doubled ? 2 : 1);
    if (fields_flag(&builder->fields, "enable_moe_block", false))
        feed_forward_routed(builder, style);
}

/* Each layer is one module, named by a letter of a pattern or a word of a list. */
static void nemotron_block(struct builder *builder, const struct feed_forward *style) {
    const char *pattern = fields_text(&builder->fields, "hybrid_override_pattern", "");
    const char *type = builder_layer_type(builder, "layers_block_type");
    char letter[2] = "";
    if (strnlen(pattern, MODEL_MAX_LAYERS) > (size_t)builder->index)
        *letter = pattern[builder->index];
    type = type ? type : letter;
    if (text_is_choice(type, "M|mamba|linear_attention"))
        mixer_mamba(builder, "mixer",
                    fields_text(&builder->fields, "mamba_ssm_cache_dtype", "float32"));
    else if (text_is_choice(type, "*|attention|full_attention"))
        mixer_attention_in(builder, "mixer");
    else if (text_is_choice(type, "-|mlp"))
        feed_forward_mlp(builder, style, 1);
    else if (text_is_choice(type, "E|moe"))
        feed_forward_experts(builder, style);
    else
        fields_fail(&builder->fields,
                    "hybrid_override_pattern needs one of M, *, - and E for layer %" PRId64,
                    builder->index);
}

static const struct family families[] = {
    {"Llama LLaMA Mistral Ministral3 Qwen2 Qwen3 Qwen2VL Qwen2_5_VL Qwen3VL Phi3",
     "llama mistral ministral3 qwen2 qwen3 phi3", mixer_grouped_attention, &dense},
    {"Mixtral MiniMaxM2", "mixtral minimax_m2", mixer_grouped_attention, &mixtral},
    {"GptOss", "gpt_oss", mixer_grouped_attention, &gpt_oss},
    {"Llama4", "llama4 llama4_text", mixer_grouped_attention, &llama4},
    {"Gemma4", "gemma4 gemma4_text", mixer_gemma_attention, &gemma, gemma_block},
    {"NemotronH", "nemotron_h", NULL, &nemotron, nemotron_block},
    {"Qwen2Moe Qwen3Moe Qwen3VLMoe Qwen3OmniMoe", "qwen2_moe qwen3_moe", mixer_grouped_attention,
     &qwen},
    {"Qwen3Next Qwen3_5Moe", "qwen3_next qwen3_5_moe qwen3_5_moe_text", mixer_hybrid_attention,
     &qwen},
    {"Qwen3_5", "qwen3_5 qwen3_5_text", mixer_hybrid_attention, &dense},
    {"Glm4Moe Glm4vMoe", "glm4_moe", mixer_grouped_attention, &deepseek},
    {"DeepseekV2 DeepseekV3 DeepseekV32 KimiVL KimiK25 Glm4MoeLite GlmMoeDsa",
     "deepseek_v2 deepseek_v3 deepseek_v32 kimi_k2 glm4_moe_lite glm_moe_dsa",
     mixer_latent_attention, &deepseek},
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

static int64_t count_layers(struct builder *builder) {
    const char *key = "num_hidden_layers|num_layers|n_layer|n_layers";
    size_t listed = json_array_size(fields_find(&builder->fields, "layers_block_type"));
    int64_t layers =
        listed && !builder_has(builder, key) ? (int64_t)listed : builder_size(builder, key);
    if (layers > MODEL_MAX_LAYERS)
        fields_fail(&builder->fields, "num_hidden_layers is over the limit of %d",
                    MODEL_MAX_LAYERS);
    return layers;
}

/* Checkpoints keep the first draft layer under "mtp", or as one more of the model's. */
static void add_draft_experts(struct builder *builder, const struct feed_forward *style) {
    bool routed = false;
    for (size_t i = 0; i < builder->model->layer_count; i++)
        routed |= builder->model->layers[i].experts != 0;
    if (!routed || !builder_optional(builder, "num_nextn_predict_layers|mtp_num_hidden_layers", 0))
        return;
    char *prefixes = xasprintf("mtp.layers.0|layers.%" PRId64, builder->index);
    builder->draft_prefixes = prefixes;
    feed_forward_routed(builder, style);
    builder->draft_prefixes = NULL;
    free(prefixes);
}

/* The activation is the only sign. GELU is gated in Gemma, and in experts. */
static bool seems_ungated(const struct builder *builder) {
    const char *activation = fields_text(
        &builder->fields, "mlp_hidden_act|hidden_activation|hidden_act|activation_function", "");
    return text_starts_with(activation, "relu") ||
           (text_starts_with(activation, "gelu") && !builder_has(builder, EXPERT_COUNT_KEYS) &&
            !strstr(fields_text(&builder->fields, "model_type", ""), "gemma"));
}

static char *describe_assumptions(const struct builder *builder, const struct feed_forward *style) {
    struct text text = {0};
    text_printf(&text,
                "it was read by the usual keys. Assumed: %s projections that are packed as usual, "
                "and %s MLPs and experts without bias. Left out: ",
                builder_has(builder, "kv_lora_rank|o_lora_rank") ? "latent attention" : "attention",
                style->ungated ? "ungated" : "gated");
    if (builder->mixers_left_out)
        text_printf(&text, "what replaces attention in %" PRId64 " layers, and ",
                    builder->mixers_left_out);
    text_printf(&text, "any layer that is particular to this architecture");
    return text_take(&text);
}

bool family_add_layers(const struct family *family, const json_t *config,
                       struct quantisation *quantisation, struct model *model,
                       struct error *error) {
    struct builder builder = {{config, error}, quantisation, model};
    builder.hidden = builder_size(&builder, "hidden_size|d_model|n_embd");
    int64_t layers = count_layers(&builder);
    struct feed_forward style = family ? *family->feed_forward : usual;
    style.ungated |= !family && seems_ungated(&builder);
    void (*mixer)(struct builder *) = family ? family->mixer : mixer_usual;
    builder.fields.per_layer = true;
    for (; builder.index < layers && !builder.fields.failed; builder.index++) {
        builder.fields.layer = (size_t)builder.index;
        if (mixer)
            mixer(&builder);
        (family && family->block ? family->block : feed_forward_add)(&builder, &style);
    }
    add_draft_experts(&builder, &style);
    if (!family)
        model->guess = describe_assumptions(&builder, &style);
    return !builder.fields.failed;
}
