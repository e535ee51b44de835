/* --model: each model at each tensor-parallel size. */
#include "cli/targets/plan.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "engine/vllm/reach.h"

#include <inttypes.h>
#include <stdlib.h>

static bool has_experts(const struct model *model) {
    for (size_t i = 0; i < model->layer_count; i++)
        if (model->layers[i].experts)
            return true;
    return false;
}

static bool has_quantised_dense(const struct model *model) {
    for (size_t i = 0; i < model->layer_count; i++)
        if (!model->layers[i].experts && model->layers[i].scheme.quant != QUANT_NONE)
            return true;
    return false;
}

static json_t *slices_of(const struct rank_layer *layer) {
    json_t *slices = json_array();
    for (size_t i = 0; i < LAYER_MAX_PARTS && layer->slices[i]; i++)
        json_array_append_new(slices, json_integer(layer->slices[i]));
    return slices;
}

static json_t *add_row(struct plan *plan, const struct model *model, const struct serving *serving,
                       const struct rank_layer *layer, struct reach reach) {
    const struct model_layer *source = layer->source;
    json_int_t n = layer->n, k = layer->k;
    json_t *sizes = layer->experts ? json_pack("{sIsIsIsIsI}", "E", (json_int_t)layer->experts, "N",
                                               n, "hidden", k, "top_k", (json_int_t)source->top_k,
                                               "ep", (json_int_t)layer->ep)
                                   : json_pack("{sIsI}", "N", n, "K", k);
    json_object_set_new(sizes, "quant", json_text(scheme_name(&layer->scheme)));
    if (source->ungated)
        json_object_set_new(sizes, "ungated", json_true());
    g_autofree char *name =
        xasprintf("%s%s", source->name, layer->last_ranks ? " (last ranks)" : "");
    /* The last ranks work beside the first, so they add nothing to a step. */
    json_t *row =
        plan_add_model_row(plan, model, serving->tp, name, layer->last_ranks ? 0 : source->count,
                           layer->experts ? "moe" : "dense", sizes);
    json_decref(sizes);
    if (source->kernel_class)
        json_object_set_new(row, "stock", json_text(source->kernel_class));
    /* Where a checkpoint quantises no dense layer, its exclusions say nothing about geometry. */
    bool excluded = source->excluded && !layer->experts && has_quantised_dense(model);
    json_object_update_new(row, json_pack("{sbsbss?ss?}", "excluded", excluded, "reachable",
                                          reach.flags != NULL, "serve_flags", reach.flags, "reason",
                                          reach.reason));
    if (reach.variable)
        json_object_set_new(row, "serve_variable", json_string(reach.variable));
    if (source->draft)
        json_object_set_new(row, "draft", json_true());
    if (source->latent)
        json_object_set_new(row, "latent", json_true());
    if (!layer->experts)
        json_object_set_new(row, "slices", slices_of(layer));
    return row;
}

/* Mamba's decode step is a Triton kernel on every platform, so it needs no flag. */
bool plan_add_mamba(struct plan *plan, const struct model *model, int64_t tp,
                    const struct split *split, bool *tuned, struct error *error) {
    const struct mamba *mamba = &split->mamba;
    if (!mamba->count)
        return true;
    json_t *sizes =
        json_pack("{sIsIsIsIss}", "heads", (json_int_t)mamba->heads, "headdim",
                  (json_int_t)mamba->head_size, "dstate", (json_int_t)mamba->state_size, "groups",
                  (json_int_t)mamba->groups, "cache_dtype", mamba->state_dtype);
    json_t *row = plan_add_model_row(plan, model, tp, "mamba", mamba->count, "mamba", sizes);
    json_object_update_new(row, json_pack("{sb sb ss sn}", "excluded", false, "reachable", true,
                                          "serve_flags", "", "reason"));
    bool ok = plan_offer(plan, "vllm-mamba-decode", sizes, model->dtype, row, error);
    *tuned |= json_array_size(json_object_get(row, "kernels")) > 0;
    json_decref(sizes);
    return ok;
}

static bool offer(struct plan *plan, const struct model *model, const struct rank_layer *layer,
                  json_t *row, struct error *error) {
    bool ok = true;
    for (size_t i = 0; i < plan->kernel_count && ok; i++) {
        struct plan_kernel *kernel = &plan->kernels[i];
        json_t *problem = rank_layer_problem(layer, kernel->opened->operation);
        if (problem && plan_kernel_takes(kernel, kernel->opened->operation, problem))
            ok = plan_add_problem(plan, kernel, problem, model->dtype, row, error);
        json_decref(problem);
    }
    return ok;
}

static bool refuse_empty(struct plan *plan, const struct model *model, struct error *error) {
    const struct scheme *scheme = model_scheme(model);
    const char *format = scheme->quant == QUANT_NONE ? model->dtype : scheme_name(scheme);
    if (plan->narrowed) {
        plan_warn(plan, "%s (%s) has no layer for the kernels that --kernel names", model->name,
                  format);
        return true;
    }
    return plan_refuse(
        plan, error,
        "%s has nothing to tune %s %s, because vLLM reads config files only for "
        "block-FP8 dense layers and for experts in 16 bits, FP8, int8, or grouped "
        "int4. To tune for a block-FP8 checkpoint of it, give that checkpoint or "
        "--quant fp8-block%s",
        model->name, options_given(plan->options, "quant") ? "as" : "as stored, in", format,
        scheme->quant == QUANT_INT8_W8A8 ? "; for dense int8 with dynamic scales, --plugin"
        : quant_is_grouped(scheme->quant)
            ? "; to tune tunefleet's own kernel, --kernel native-wna16-gemm"
        : has_experts(model) ? "; for 16-bit experts, --quant none"
                             : "");
}

static bool judge_split(struct plan *plan, const char *subject, const struct split *split,
                        struct error *error) {
    if (split->caution)
        plan_warn(plan, "%s: %s", subject, split->caution);
    if (!split->refusal)
        return true;
    if (!options_given(plan->options, "quant"))
        return plan_refuse(plan, error,
                           "%s: vLLM would refuse this split: %s. To tune it anyway, give --quant",
                           subject, split->refusal);
    plan_warn(plan, "%s: vLLM would refuse this split: %s", subject, split->refusal);
    return true;
}

void plan_warn_of_format(struct plan *plan, const struct model *model,
                         const struct rank_layer *layer) {
    const struct scheme *scheme = &layer->scheme;
    enum quant usual = quant_of_file(scheme->quant);
    if (!layer->experts || usual == scheme->quant)
        return;
    plan_warn(plan,
              "%s: vLLM reads the same file for these %s experts and for %s ones of their size, so "
              "keep it out of a vLLM that serves both",
              model->name, scheme_name(scheme), usual == QUANT_NONE ? "16-bit" : quant_name(usual));
    if (scheme->static_inputs || (scheme->quant == QUANT_INT8_W8A8 && !scheme->channel_scales))
        plan_warn(plan, "%s: the experts are timed with a scale for each channel and each token",
                  model->name);
}

static bool add_layers(struct plan *plan, const struct model *model, const struct serving *serving,
                       const struct split *split, struct error *error) {
    char *subject = xasprintf("%s at tp %" PRId64 "%s", model->name, serving->tp,
                              serving->ep ? " with EP" : "");
    bool tuned = false, ok = judge_split(plan, subject, split, error);
    for (size_t i = 0; i < split->layer_count && ok; i++) {
        const struct rank_layer *layer = &split->layers[i];
        json_t *row = add_row(plan, model, serving, layer, reach_layer(split, i, serving));
        ok = offer(plan, model, layer, row, error);
        bool taken = json_array_size(json_object_get(row, "kernels"));
        if (taken && layer->source->draft && !model->speculates)
            plan_warn(plan, "%s: %s are the draft layer's, and run only under speculative decoding",
                      model->name, layer->source->name);
        if (taken)
            plan_warn_of_format(plan, model, layer);
        tuned |= taken;
    }
    ok = ok && plan_add_mamba(plan, model, serving->tp, split, &tuned, error) &&
         plan_add_lora(plan, model, serving, split, &tuned, error) &&
         (tuned || refuse_empty(plan, model, error));
    free(subject);
    return ok;
}

static json_t *stock_classes(const struct model *model) {
    json_t *classes = json_array();
    for (const struct model_layer *each = model->layers; each < model->layers + model->layer_count;
         each++)
        if (each->kernel_class && (each->experts || each->scheme.quant != QUANT_NONE))
            json_array_append_new(classes, json_pack("{so so}", "layer", json_text(each->name),
                                                     "class", json_text(each->kernel_class)));
    return classes;
}

/* `answer` is NULL unless vLLM built the model. */
static json_t *describe_model(const struct plan *plan, const struct plan_model *given,
                              const struct question *answer, const struct serving *serving,
                              const struct split *split) {
    const struct model *model = answer ? answer->model : given->model;
    json_t *entry = json_pack(
        "{ss so sI sb so so so ss sO* so*}", "name", model->name, "argument",
        json_text(given->argument), "tp", (json_int_t)serving->tp, "ep", serving->ep, "quant",
        json_text(scheme_name(model_scheme(model))), "serve_flags",
        reach_serve_flags(split, serving), "serve_variables", reach_serve_variables(split, serving),
        "read_by", answer ? "vllm" : "config", "traffic", json_object_get(plan->result, "traffic"),
        "lora", plan->lora.rank ? lora_describe(split, serving, &plan->lora) : NULL);
    if (answer)
        json_object_update_new(entry, json_pack("{so sb sI}", "stock", stock_classes(model),
                                                "stand_in", answer->stand_in, "token_budget",
                                                (json_int_t)answer->token_budget));
    return entry;
}

static bool add_served(struct plan *plan, const struct plan_model *given,
                       const struct question *answer, struct serving serving, bool with_layers,
                       struct error *error) {
    const struct model *model = answer ? answer->model : given->model;
    struct split split;
    serving.ep = serving.ep && has_experts(model);
    if (!model_split(model, &serving, &split, error))
        return false;
    bool ok = !plan_note(plan, "models", describe_model(plan, given, answer, &serving, &split)) ||
              !with_layers || add_layers(plan, model, &serving, &split, error);
    split_free(&split);
    return ok;
}

static bool add_model(struct plan *plan, const struct plan_model *given, struct error *error) {
    const struct options *options = plan->options;
    size_t sizes = options_count(options, "tp");
    /* A model that is there to complete a log brings no shapes of its own. */
    if (options_given(options, "from-log") && !sizes) {
        struct error ignored;
        if (given->logged.tp)
            add_served(plan, given, NULL, given->logged, false, &ignored);
        return true;
    }
    for (size_t i = 0; i < MAX(sizes, 1); i++) {
        const struct question *answer =
            i < given->answer_count && given->answers[i].model ? &given->answers[i] : NULL;
        struct serving serving = plan->serving;
        serving.tp = answer ? answer->tp : plan_tp_at(plan, i);
        serving.ep = answer ? answer->ep : options_given(options, "ep");
        if (!add_served(plan, given, answer, serving, true, error))
            return false;
    }
    return true;
}

bool plan_add_models(struct plan *plan, struct error *error) {
    for (size_t i = 0; i < plan->model_count; i++)
        if (!add_model(plan, &plan->models[i], error))
            return false;
    bool known = plan->question_count && (plan->serving.backend || !plan->questions->stand_in);
    if (plan->model_count)
        plan_mention_budget(plan, known ? plan->questions->token_budget : 0);
    return true;
}
