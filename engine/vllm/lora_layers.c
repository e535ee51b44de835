#include "engine/vllm/lora_layers.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <glib.h>
#include <inttypes.h>

bool lora_has_own_stream(void) {
    return text_equal(g_getenv("VLLM_LORA_ENABLE_DUAL_STREAM"), "1");
}

bool lora_adapts(const struct rank_layer *layer) {
    return !layer->experts && !layer->source->draft;
}

struct lora_step lora_step_of(const struct rank_layer *layer, const struct lora_serving *lora,
                              enum lora_kind kind) {
    bool expand = kind == LORA_EXPAND;
    const int64_t *slices = layer->slices;
    json_int_t count = 0, widest = 0;
    struct text widths = {0};
    for (; count < LAYER_MAX_PARTS && slices[count]; count++) {
        widest = MAX(widest, slices[count]);
        text_printf(&widths, "%s%" PRId64, count ? "-" : "", slices[count]);
    }
    json_t *problem = json_pack("{sI sI sI sI}", "hidden", expand ? widest : (json_int_t)layer->k,
                                "rank", (json_int_t)lora->rank, "slices", count, "max_loras",
                                (json_int_t)lora->max_loras);
    if (expand)
        json_object_update_new(problem,
                               json_pack("{ss si}", "widths",
                                         widest * count == layer->n ? "equal" : widths.data,
                                         "add_inputs", !lora->own_stream));
    text_free(&widths);
    return expand ? (struct lora_step){"expand", "vllm-lora-expand", problem}
                  : (struct lora_step){"shrink", "vllm-lora-shrink", problem};
}

struct reach lora_reach(const struct serving *serving) {
    bool sycl = text_equal(serving->backend, "xpu");
    return (struct reach){.flags = "", .variable = sycl ? "XPU_USE_TRITON_KERNEL=1" : NULL};
}

static json_t *experts_of(const struct split *split) {
    json_t *experts = json_array();
    for (size_t i = 0; i < split->layer_count; i++) {
        const struct rank_layer *layer = &split->layers[i];
        enum quant quant = layer->scheme.quant;
        if (layer->experts && !layer->source->draft && !layer->last_ranks)
            json_array_append_new(
                experts, json_pack("{sI sI sI sb}", "E", (json_int_t)layer->experts, "N",
                                   (json_int_t)layer->n, "hidden", (json_int_t)layer->k, "packed",
                                   quant == QUANT_OTHER || quant_is_grouped(quant)));
    }
    return experts;
}

json_t *lora_describe(const struct split *split, const struct serving *serving,
                      const struct lora_serving *lora) {
    json_t *flags = json_pack("[s so so]", "--enable-lora", "--max-lora-rank",
                              json_sprintf("%" PRId64, lora->rank), "--max-loras",
                              json_sprintf("%" PRId64, lora->max_loras));
    json_t *variables = json_pack("[s* s*]", lora_reach(serving).variable,
                                  lora->own_stream ? "VLLM_LORA_ENABLE_DUAL_STREAM=1" : NULL);
    return json_pack("{sI sI so so so}", "rank", (json_int_t)lora->rank, "max_loras",
                     (json_int_t)lora->max_loras, "serve_flags", flags, "serve_variables",
                     variables, "experts", experts_of(split));
}
