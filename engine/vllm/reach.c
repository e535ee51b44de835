#include "engine/vllm/reach.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    RECENT_MINOR_VERSION = 35
};

static const char dense_flags[] = "--linear-backend triton";
static const char moe_flags[] = "--moe-backend triton";
static const char wna16_flags[] = "--quantization moe_wna16 --moe-backend triton";
static const char unseen_reason[] =
    "the flags depend on the format of the checkpoint that is served; give that one to --model";

static struct reach closed(const char *reason) {
    return (struct reach){.reason = reason};
}

static bool may_be_xpu(const struct serving *serving) {
    return !serving->backend || text_equal(serving->backend, "xpu");
}

static struct reach reach_dense(const struct scheme *scheme, const struct serving *serving) {
    if (scheme->quant == QUANT_NONE)
        return closed("vLLM reads no config file for unquantised dense layers");
    if (quant_is_grouped(scheme->quant))
        return closed("vLLM reads no config file for dense int4 or int8; --kernel "
                      "native-wna16-gemm tunes tunefleet's own kernel");
    if (scheme->quant == QUANT_INT8_W8A8)
        return closed("of dense layers, only block FP8 reads config files; --plugin tunes int8 "
                      "with a scale for each channel and each token");
    if (scheme->quant != QUANT_FP8_BLOCK)
        return closed("of dense layers, only block FP8 reads config files");
    if (scheme->format == FORMAT_UNKNOWN)
        return closed(unseen_reason);
    if (scheme->format == FORMAT_COMPRESSED_TENSORS && may_be_xpu(serving) && !serving->recent)
        return closed("on XPU, compressed-tensors FP8 is known to reach Triton only in vLLM 0.35 "
                      "and later (--vllm and --platform say which you use)");
    return (struct reach){dense_flags};
}

/* On XPU, AutoRound's own kernels take the experts wherever they are installed. */
static struct reach reach_auto_round(const struct serving *serving) {
    return (struct reach){
        moe_flags, .variable = may_be_xpu(serving) ? "VLLM_XPU_INC_WNA16_BACKEND=w4a16" : NULL};
}

static struct reach reach_grouped(const struct rank_layer *layer, const struct serving *serving) {
    const struct scheme *scheme = &layer->scheme;
    if (scheme->g_idx)
        return closed("the Triton MoE kernel takes no activation order (desc_act, g_idx)");
    if (!scheme->group_size)
        return closed("the Triton MoE kernel needs scales in groups, not one a channel");
    if (layer->source->bias)
        return closed("the Triton MoE kernel for int4 and int8 takes no bias");
    if (scheme->quant == QUANT_W8A16 && scheme->zero_points)
        return closed("the Triton MoE kernel takes no int8 weights with zero points");
    if (scheme->format == FORMAT_AUTO_ROUND)
        return reach_auto_round(serving);
    if (scheme->format == FORMAT_AUTO_ROUND_AWQ || scheme->format == FORMAT_QUARK)
        return closed("int4 and int8 experts in this packing are not known to reach Triton");
    if (scheme->format == FORMAT_COMPRESSED_TENSORS)
        return serving->recent
                   ? (struct reach){moe_flags}
                   : closed("compressed-tensors int4 and int8 experts are known to reach Triton "
                            "only in vLLM 0.35 and later (--vllm says which you use)");
    if (scheme->format == FORMAT_AWQ && (may_be_xpu(serving) || !serving->recent))
        return closed("AWQ experts do not reach Triton on XPU, and elsewhere are known to only in "
                      "vLLM 0.35 and later (--vllm and --platform say which you use)");
    return (struct reach){wna16_flags};
}

static struct reach reach_alone(const struct rank_layer *layer, const struct serving *serving) {
    if (!layer->experts)
        return reach_dense(&layer->scheme, serving);
    if (layer->scheme.quant == QUANT_OTHER)
        return closed("tunefleet has no MoE kernel for this format");
    if (layer->scheme.format == FORMAT_UNKNOWN)
        return closed(unseen_reason);
    if (quant_is_grouped(layer->scheme.quant))
        return reach_grouped(layer, serving);
    return (struct reach){moe_flags};
}

/* Whether the flag that chooses Triton for this layer's kind would stop the server. */
static bool objects_to_flag(const struct rank_layer *layer, const struct serving *serving) {
    if (reach_alone(layer, serving).flags)
        return false;
    return layer->experts || (layer->scheme.quant != QUANT_NONE && !serving->recent);
}

struct reach reach_layer(const struct split *split, size_t index, const struct serving *serving) {
    const struct rank_layer *layer = &split->layers[index];
    struct reach reach = reach_alone(layer, serving);
    for (size_t i = 0; i < split->layer_count && reach.flags; i++)
        if (!split->layers[i].experts == !layer->experts &&
            (split->speculates || !split->layers[i].source->draft) &&
            objects_to_flag(&split->layers[i], serving))
            return closed("the flag that chooses Triton could stop the server, because other "
                          "layers have a format that Triton cannot run");
    return reach;
}

static void add_words(json_t *words, const char *flags) {
    for (; *flags; flags += strspn(flags, " ")) {
        size_t length = strcspn(flags, " ");
        json_array_append_new(words, json_stringn(flags, length));
        flags += length;
    }
}

json_t *reach_serve_flags(const struct split *split, const struct serving *serving) {
    const char *dense = NULL, *moe = NULL;
    for (size_t i = 0; i < split->layer_count; i++) {
        const char *flags = reach_layer(split, i, serving).flags;
        if (flags == dense_flags)
            dense = flags;
        else if (flags && moe != wna16_flags)
            moe = flags;
    }
    json_t *words = json_array();
    add_words(words, dense ? dense : "");
    add_words(words, moe ? moe : "");
    return words;
}

json_t *reach_serve_variables(const struct split *split, const struct serving *serving) {
    json_t *variables = json_array();
    for (size_t i = 0; i < split->layer_count; i++) {
        const char *variable = reach_layer(split, i, serving).variable;
        if (variable && !json_contains_text(variables, variable))
            json_array_append_new(variables, json_string(variable));
    }
    return variables;
}

bool reach_version_is_recent(const char *version) {
    char *end;
    long major = strtol(version, &end, 10);
    return major > 0 || (*end == '.' && strtol(end + 1, NULL, 10) >= RECENT_MINOR_VERSION);
}
