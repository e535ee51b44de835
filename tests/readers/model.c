/* A model's config.json, and all that is derived from one that is taken. */
#include "common/base/json.h"
#include "common/kernel/kernel.h"
#include "engine/layout.h"
#include "engine/vllm/reach.h"
#include "tests/readers/fuzz.h"

#include <assert.h>
#include <stdlib.h>

static const char words[] =
    "text_config\nthinker_config\narchitectures\nquantization_config\nhead_dim\nlayer_types\n"
    "mlp_only_layers\ndecoder_sparse_step\nmoe_layer_freq\nq_lora_rank\nindex_n_heads\nignore\n"
    "block_structure\nllama4\nmixtral\nqwen3_next\nLlamaForCausalLM\nre:(\nre:(.*)*x\n*\nLinear\n"
    "NaN\n128x128\nchannel\ngroup\nfloat\n[\"linear_attention\"]\n[0,1]\n"
    "nemotron_h\ngemma4\nhybrid_override_pattern\nM*E-\nmamba_num_heads\nmoe_latent_size\n"
    "num_nextn_predict_layers\nindexer_types\no_lora_rank\nmoe_layers_enum";

static const char *const quantisations[] = {
    "{\"quant_method\":\"fp8\",\"weight_block_size\":[128,128],"
    "\"modules_to_not_convert\":[\"model.layers.0.mlp\",\"*.o_proj\"]}",
    "{\"quant_method\":\"gptq\",\"bits\":4,\"group_size\":128,\"sym\":true,\"desc_act\":false,"
    "\"dynamic\":{\"-:.*attn.*\":{}}}",
    "{\"quant_method\":\"awq\",\"bits\":4,\"group_size\":64,\"zero_point\":true}",
    "{\"quant_method\":\"auto-round\",\"bits\":4,\"group_size\":128,\"block_name_to_quantize\":"
    "\"model.layers\",\"extra_config\":{\".*attn.*\":{\"bits\":16}}}",
    "{\"quantization\":{\"quant_algo\":\"MIXED_PRECISION\",\"exclude_modules\":[\"*.o_proj\"],"
    "\"quantized_layers\":{\"model.layers.0.mlp\":{\"quant_algo\":\"FP8\"}}}}",
    "{\"quant_method\":\"quark\",\"global_quant_config\":{\"weight\":{\"dtype\":\"int8\"},"
    "\"input_tensors\":{\"dtype\":\"int8\"}},\"layer_quant_config\":{\"*attn*\":{}}}",
    "{\"quant_method\":\"compressed-tensors\",\"ignore\":[\"re:.*gate$\"],\"config_groups\":{"
    "\"a\":{\"targets\":[\"Linear\"],\"weights\":{\"num_bits\":4,\"group_size\":32}},"
    "\"b\":{\"targets\":[\"re:.*attn.*\"],\"input_activations\":{},\"weights\":{\"num_bits\":8,"
    "\"type\":\"float\",\"strategy\":\"block\",\"block_structure\":[128,128]}}}}",
};

static json_t *make_config(struct rng *rng) {
    char *path = fuzz_pick_file(rng, "configs/models/*.json");
    json_t *config = json_load_file(path, 0, NULL);
    free(path);
    /* Enough for each kind of layer; more would only be slower. */
    json_object_set_new(config, "num_hidden_layers", json_integer(4));
    if (!rng_below(rng, 4))
        json_object_update_new(config, json_pack("{snss}", "architectures", "model_type", "novel"));
    if (rng_below(rng, 2)) {
        json_t *quantisation = json_loads(PICK(rng, quantisations), 0, NULL);
        struct text changed = {0};
        mutate_json(rng, quantisation, words, &changed);
        json_t *parsed = rng_below(rng, 2) ? json_loads(changed.data, 0, NULL) : NULL;
        json_object_set(config, "quantization_config", parsed ? parsed : quantisation);
        json_decref(parsed);
        json_decref(quantisation);
        text_free(&changed);
    }
    return rng_below(rng, 4) ? config : json_pack("{so}", "text_config", config);
}

static void check_layer(const struct split *split, size_t index, const struct serving *serving) {
    const struct rank_layer *layer = &split->layers[index];
    assert(layer->n >= 1 && layer->n <= MAX_DIMENSION);
    assert(layer->k >= 1 && layer->k <= MAX_DIMENSION);
    struct reach reach = reach_layer(split, index, serving);
    assert(!reach.flags != !reach.reason);
    json_t *problem = rank_layer_problem(layer, layer->experts ? "moe" : "fp8-gemm");
    struct error error;
    struct file_name name;
    if (problem) {
        char *file = layout_file_name(layout_find(layer->experts ? "vllm-moe" : "vllm-dense"), "",
                                      problem, "card", &error);
        assert(file && layout_parse_name(file, &name, &error));
        free(file);
    }
    json_decref(problem);
}

static void check_split(struct rng *rng, const struct model *model) {
    static const int64_t sizes[] = {1, 1, 2, 3, 4, 8, 16, MODEL_MAX_TP};
    static const char *const backends[] = {NULL, "xpu", "cuda"};
    struct serving serving = {.tp = PICK(rng, sizes)};
    serving.ep = rng_below(rng, 2);
    serving.backend = PICK(rng, backends);
    serving.recent = rng_below(rng, 2);
    struct split split;
    struct error error = {0};
    if (!model_split(model, &serving, &split, &error)) {
        assert(serving.tp > 1 && !fuzz_refused(&error));
        return;
    }
    for (size_t i = 0; i < split.layer_count; i++)
        check_layer(&split, i, &serving);
    json_decref(reach_serve_flags(&split, &serving));
    split_free(&split);
}

bool fuzz_model(struct rng *rng) {
    json_t *config = make_config(rng);
    struct text content = {0};
    mutate_json(rng, config, words, &content);
    fuzz_write_file("model.json", &content);
    text_free(&content);
    json_decref(config);
    struct error error = {0};
    struct model *model = model_open("model.json", &error);
    if (!model)
        return fuzz_refused(&error);
    check_split(rng, model);
    model_assume(model, (enum quant)rng_below(rng, QUANT_FP8_CHANNEL));
    check_split(rng, model);
    model_close(model);
    return true;
}
