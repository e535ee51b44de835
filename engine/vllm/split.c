#include "engine/vllm/split.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    SMALLEST_GROUP = 32, /* below which vLLM regroups no scales */
    MAX_SUGGESTED_TP = 64,
};

static bool share(const struct extent *extent, int64_t tp, int64_t *width, struct error *error) {
    *width = extent->units * extent->unit_size;
    if (extent->sharing == SHARING_WHOLE)
        return true;
    if (extent->units % tp == 0)
        *width /= tp;
    else if (extent->sharing == SHARING_SPLIT_OR_COPY && tp % extent->units == 0)
        *width = extent->unit_size;
    else
        return error_set(error, ERROR_INPUT, "--tp %" PRId64 " does not divide the %" PRId64 " %s",
                         tp, extent->units, extent->what);
    return true;
}

static void refuse(struct split *split, const struct rank_layer *layer, int64_t width,
                   int64_t multiple) {
    if (!split->refusal)
        split->refusal = xasprintf(
            "a rank's share of %s is %" PRId64 " wide, and %s needs a multiple of %" PRId64,
            layer->source->name, width, scheme_name(&layer->source->scheme), multiple);
}

static void caution(struct split *split, const struct rank_layer *layer, int64_t width,
                    int64_t block) {
    if (!split->caution)
        split->caution =
            xasprintf("%s has a width of %" PRId64 ", which is no multiple of the %" PRId64
                      " block. A block-FP8 checkpoint may be padded to %" PRId64
                      ": give --model the config.json of the checkpoint that you serve",
                      layer->source->name, width, block, (width + block - 1) / block * block);
}

static bool split_dense(struct split *split, struct rank_layer *layer, int64_t tp,
                        struct error *error) {
    const struct model_layer *source = layer->source;
    const struct scheme *scheme = &layer->scheme;
    for (size_t i = 0; i < LAYER_MAX_PARTS && source->outputs[i].units; i++) {
        int64_t width;
        if (!share(&source->outputs[i], tp, &width, error))
            return false;
        layer->slices[i] = width;
        layer->n += width;
        if (!scheme->block_n || width % scheme->block_n == 0)
            continue;
        if (tp > 1 && source->outputs[i].sharing != SHARING_WHOLE)
            refuse(split, layer, width, scheme->block_n);
        else if (i + 1 < LAYER_MAX_PARTS && source->outputs[i + 1].units)
            caution(split, layer, width, scheme->block_n);
    }
    if (!share(&source->input, tp, &layer->k, error))
        return false;
    bool divided = tp > 1 && source->input.sharing != SHARING_WHOLE;
    /* With g_idx each rank keeps all the scales, so a group may straddle ranks. */
    int64_t multiple = scheme->g_idx ? 0 : scheme->block_k + scheme->group_size;
    if (multiple && layer->k % multiple && (divided || scheme->group_size))
        refuse(split, layer, layer->k, multiple);
    else if (multiple && layer->k % multiple)
        caution(split, layer, layer->k, multiple);
    return true;
}

static int64_t common_divisor(int64_t left, int64_t right) {
    return right ? common_divisor(right, left % right) : left;
}

static void check_expert_block(struct split *split, struct rank_layer *layer,
                               const struct serving *serving) {
    struct scheme *scheme = &layer->scheme;
    bool divided = serving->tp > 1 && !serving->ep;
    bool ragged_n = layer->n % scheme->block_n;
    if (!ragged_n && !(divided && layer->n % scheme->block_k))
        return;
    int64_t finer = common_divisor(common_divisor(scheme->block_n, scheme->block_k),
                                   common_divisor(layer->n, layer->k));
    if (serving->recent && finer >= SMALLEST_GROUP && scheme->format == FORMAT_PLAIN)
        scheme->block_n = scheme->block_k = finer;
    else
        refuse(split, layer, layer->n, ragged_n ? scheme->block_n : scheme->block_k);
}

bool rank_layer_fit_group(struct rank_layer *layer) {
    int64_t *group = &layer->scheme.group_size, both = common_divisor(layer->n, layer->k);
    if (!*group)
        return true;
    if (layer->scheme.format != FORMAT_COMPRESSED_TENSORS)
        while (both % *group && *group / 2 >= SMALLEST_GROUP)
            *group /= 2;
    return both % *group == 0;
}

static bool hold_experts(const struct model_layer *layer, const struct serving *serving,
                         struct held_experts *held, struct error *error) {
    held->ep = serving->ep ? serving->tp : 1;
    held->count = (layer->experts + held->ep - 1) / held->ep;
    held->uneven = layer->experts % held->ep;
    if (layer->experts < held->ep)
        return error_set(error, ERROR_INPUT,
                         "--tp %" PRId64 " does not divide the %" PRId64 " experts", held->ep,
                         layer->experts);
    return share(&layer->outputs[0], serving->tp / held->ep, &held->width, error);
}

static bool split_experts(struct split *split, struct rank_layer *layer,
                          const struct serving *serving, struct error *error) {
    const struct model_layer *source = layer->source;
    struct held_experts held = source->held;
    if (!held.count && !hold_experts(source, serving, &held, error))
        return false;
    layer->experts = held.count;
    layer->ep = held.ep;
    layer->n = held.width;
    layer->k = source->input.unit_size;
    if (layer->scheme.block_n)
        check_expert_block(split, layer, serving);
    else if (!rank_layer_fit_group(layer))
        refuse(split, layer, layer->n % layer->scheme.group_size ? layer->n : layer->k,
               layer->scheme.group_size);
    if (held.uneven) {
        struct rank_layer *rest = &split->layers[split->layer_count++];
        *rest = *layer;
        rest->experts--;
        rest->last_ranks = true;
    }
    return true;
}

static bool split_mamba(struct mamba *mamba, int64_t tp, struct error *error) {
    struct extent heads = {mamba->heads, 1, SHARING_SPLIT, "Mamba heads"};
    struct extent groups = {mamba->groups, 1, SHARING_SPLIT_OR_COPY, "Mamba groups"};
    return share(&heads, tp, &mamba->heads, error) && share(&groups, tp, &mamba->groups, error);
}

static bool split_layers(const struct model *model, const struct serving *serving,
                         struct split *split, struct error *error) {
    *split = (struct split){xcalloc(2 * model->layer_count, sizeof *split->layers),
                            .mamba = model->mamba, .speculates = model->speculates};
    for (size_t i = 0; i < model->layer_count; i++) {
        struct rank_layer *layer = &split->layers[split->layer_count++];
        *layer =
            (struct rank_layer){.source = &model->layers[i], .scheme = model->layers[i].scheme};
        if (layer->source->experts ? !split_experts(split, layer, serving, error)
                                   : !split_dense(split, layer, serving->tp, error))
            return false;
    }
    return model->built || split_mamba(&split->mamba, serving->tp, error);
}

static bool split_works(const struct model *model, struct serving serving, int64_t tp, bool ep) {
    struct split trial;
    struct error ignored;
    serving.tp = tp;
    serving.ep = ep;
    bool works = split_layers(model, &serving, &trial, &ignored) && !trial.refusal;
    split_free(&trial);
    return works;
}

static char *advise(const struct model *model, const struct serving *serving) {
    struct text advice = {0}, sizes = {0};
    for (int64_t tp = 1; tp <= MAX_SUGGESTED_TP; tp++)
        if (split_works(model, *serving, tp, serving->ep))
            text_printf(&sizes, "%s%" PRId64, sizes.length ? ", " : "--tp ", tp);
    if (split_works(model, *serving, serving->tp, !serving->ep))
        text_printf(&advice, "%s --ep%s", serving->ep ? "drop" : "add",
                    sizes.length ? ", or " : "");
    if (sizes.length)
        text_printf(&advice, "use %s", sizes.data);
    if (!advice.length)
        text_printf(&advice, "no --tp works with this checkpoint");
    text_free(&sizes);
    return text_take(&advice);
}

bool model_split(const struct model *model, const struct serving *serving, struct split *split,
                 struct error *error) {
    struct error fault;
    bool ok = split_layers(model, serving, split, &fault);
    if (model->built) {
        /* vLLM took this split, whatever the rules here expect. */
        g_clear_pointer(&split->refusal, free);
        g_clear_pointer(&split->caution, free);
    }
    if (ok && !split->refusal)
        return true;
    char *advice = advise(model, serving);
    if (ok) {
        char *cause = split->refusal;
        split->refusal = xasprintf("%s: %s", cause, advice);
        free(cause);
    } else {
        error_set(error, ERROR_INPUT, "%s: %s: %s", model->name, fault.message, advice);
        split_free(split);
    }
    free(advice);
    return ok;
}

void split_free(struct split *split) {
    free(split->layers);
    free(split->refusal);
    free(split->caution);
    *split = (struct split){0};
}

enum quant quant_of_file(enum quant quant) {
    return quant == QUANT_FP8_CHANNEL ? QUANT_FP8_TENSOR
           : quant == QUANT_INT8_W8A8 ? QUANT_NONE
                                      : quant;
}

json_t *rank_layer_problem(const struct rank_layer *layer, const char *operation) {
    const struct scheme *scheme = &layer->scheme;
    json_int_t n = layer->n, k = layer->k, group = scheme->group_size;
    json_int_t block_n = scheme->block_n, block_k = scheme->block_k;
    if (layer->experts) {
        if (!text_equal(operation, "moe") || scheme->quant == QUANT_OTHER ||
            (quant_is_grouped(scheme->quant) && !group))
            return NULL;
        return json_pack("{sIsIsIsIsIsssIsIsIsisiso*}", "E", (json_int_t)layer->experts, "N", n,
                         "hidden", k, "top_k", (json_int_t)layer->source->top_k, "ep",
                         (json_int_t)layer->ep, "quant", quant_name(scheme->quant), "block_n",
                         block_n, "block_k", block_k, "group_size", group, "zero_points",
                         scheme->zero_points, "bias", layer->source->bias, "ungated",
                         layer->source->ungated ? json_integer(1) : NULL);
    }
    if (text_equal(operation, "fp8-gemm") && scheme->quant == QUANT_FP8_BLOCK)
        return json_pack("{sIsIsIsI}", "N", n, "K", k, "block_n", block_n, "block_k", block_k);
    if (text_equal(operation, "int8-gemm") && scheme->quant == QUANT_INT8_W8A8 &&
        scheme->channel_scales && !scheme->static_inputs)
        return json_pack("{sIsI}", "N", n, "K", k);
    if (text_equal(operation, "wna16-gemm") && quant_is_grouped(scheme->quant))
        return json_pack("{sIsIsisIsisi}", "N", n, "K", k, "bits",
                         scheme->quant == QUANT_W4A16 ? 4 : 8, "group_size", group, "zero_points",
                         scheme->zero_points, "g_idx", scheme->g_idx);
    return NULL;
}
