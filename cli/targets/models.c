/* --model: each model at each tensor-parallel size. */
#include "cli/targets/plan.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "engine/vllm/install.h"
#include "engine/vllm/reach.h"

#include <inttypes.h>
#include <stdlib.h>

/* Without a vLLM, only the flags that are safe in every known version are given. */
static bool read_vllm_version(struct plan *plan, struct error *error) {
    const char *path = options_text(plan->options, "vllm");
    struct vllm_install install;
    struct error absent;
    if (!vllm_locate(path, options_text(plan->options, "python"), &install, path ? error : &absent))
        return !path;
    plan->serving.recent = reach_version_is_recent(install.version);
    vllm_install_free(&install);
    return true;
}

static void apply_quant(struct plan *plan, struct model *model) {
    enum quant quant;
    struct scheme stored = *model_scheme(model);
    if (!quant_parse(options_text(plan->options, "quant"), &quant) || !model_assume(model, quant))
        return;
    bool online = quant == QUANT_FP8_BLOCK && stored.quant == QUANT_NONE;
    plan_warn(plan, "%s is stored as %s, so the files will serve only a%s %s checkpoint of it%s",
              model->name, stored.quant == QUANT_NONE ? model->dtype : scheme_name(&stored),
              quant == QUANT_NONE || *quant_name(quant) == 'f' ? "n" : "",
              quant == QUANT_NONE ? "unquantised" : quant_name(quant),
              !online                ? ""
              : plan->serving.recent ? ", or this one under --quantization fp8_per_block"
                                     : "; vLLM's online FP8 has no blocks");
}

bool plan_open_models(struct plan *plan, struct error *error) {
    const struct options *options = plan->options;
    size_t count = options_count(options, "model");
    if (!count && (options_given(options, "tp") || options_given(options, "ep")))
        plan_warn(plan, "--tp and --ep apply only to --model; a shape is already one rank's");
    if (count && !read_vllm_version(plan, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        const char *argument = options_at(options, "model", i);
        struct model *model = model_open(argument, error);
        if (!model)
            return false;
        *ARRAY_APPEND(plan->models, plan->model_count) = (struct plan_model){model, argument};
        if (model->guess)
            plan_warn(plan, "%s: %s", model->name, model->guess);
        apply_quant(plan, model);
    }
    return true;
}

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

static json_t *add_row(struct plan *plan, const struct model *model, const struct serving *serving,
                       const struct rank_layer *layer, struct reach reach) {
    const struct model_layer *source = layer->source;
    json_int_t n = layer->n, k = layer->k;
    json_t *sizes = layer->experts ? json_pack("{sIsIsIsIsI}", "E", (json_int_t)layer->experts, "N",
                                               n, "hidden", k, "top_k", (json_int_t)source->top_k,
                                               "ep", (json_int_t)layer->ep)
                                   : json_pack("{sIsI}", "N", n, "K", k);
    json_object_set_new(sizes, "quant", json_text(scheme_name(&layer->scheme)));
    json_t *row = plan_add_row(plan, source->name, sizes);
    json_decref(sizes);
    /* Where a checkpoint quantises no dense layer, its exclusions say nothing about geometry. */
    bool excluded = source->excluded && !layer->experts && has_quantised_dense(model);
    json_object_update_new(
        row, json_pack("{sssIsIsssbsbss?ss?}", "model", model->name, "tp", (json_int_t)serving->tp,
                       "count", (json_int_t)source->count, "kind", layer->experts ? "moe" : "dense",
                       "excluded", excluded, "reachable", reach.flags != NULL, "serve_flags",
                       reach.flags, "reason", reach.reason));
    return row;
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
    return plan_refuse(plan, error,
                       "%s has nothing to tune %s %s, because vLLM reads config files only for "
                       "block-FP8 dense layers and for experts in 16 bits, FP8, or grouped int4 or "
                       "int8. To tune for a block-FP8 checkpoint of it, give that checkpoint or "
                       "--quant fp8-block%s",
                       model->name, options_given(plan->options, "quant") ? "as" : "as stored, in",
                       format,
                       quant_is_grouped(scheme->quant)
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
    for (size_t i = 0; i < split->layer_count; i++) {
        const struct scheme *used = &split->layers[i].scheme;
        if (used->block_n != split->layers[i].source->scheme.block_n)
            plan_warn(plan,
                      "%s: vLLM 0.35 and later can serve these experts in finer blocks, of %" PRId64
                      ", and --quant fp8-block tunes those",
                      subject, used->block_n);
    }
    if (!options_given(plan->options, "quant"))
        return plan_refuse(plan, error,
                           "%s: vLLM would refuse this split: %s. To tune it anyway, give --quant",
                           subject, split->refusal);
    plan_warn(plan, "%s: vLLM would refuse this split: %s", subject, split->refusal);
    return true;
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
        if (taken && layer->scheme.channel_scales)
            plan_warn(plan,
                      "%s: the experts have a scale for each channel, and are timed with one for "
                      "each tensor; vLLM reads the same file for both",
                      model->name);
        tuned |= taken;
    }
    ok = ok && (tuned || refuse_empty(plan, model, error));
    free(subject);
    return ok;
}

static bool add_served(struct plan *plan, const struct plan_model *given, struct serving serving,
                       bool with_layers, struct error *error) {
    const struct model *model = given->model;
    struct split split;
    serving.ep = serving.ep && has_experts(model);
    if (!model_split(model, &serving, &split, error))
        return false;
    json_t *entry = json_pack("{sssosIsbsoso}", "name", model->name, "argument",
                              json_text(given->argument), "tp", (json_int_t)serving.tp, "ep",
                              serving.ep, "quant", json_text(scheme_name(model_scheme(model))),
                              "serve_flags", reach_serve_flags(&split, &serving));
    bool ok = !plan_note(plan, "models", entry) || !with_layers ||
              add_layers(plan, model, &serving, &split, error);
    split_free(&split);
    return ok;
}

static bool add_model(struct plan *plan, const struct plan_model *given, struct error *error) {
    const struct options *options = plan->options;
    size_t sizes = options_count(options, "tp");
    struct serving serving = plan->serving;
    serving.ep = options_given(options, "ep");
    /* A model that is there to complete a log brings no shapes of another split. */
    if (given->logged.tp && !sizes) {
        struct error ignored;
        add_served(plan, given, given->logged, false, &ignored);
        return true;
    }
    for (size_t i = 0; i < (sizes ? sizes : 1); i++) {
        if (!sizes || !text_to_int(options_at(options, "tp", i), &serving.tp))
            serving.tp = options_int(options, "tp");
        if (!add_served(plan, given, serving, true, error))
            return false;
    }
    return true;
}

bool plan_add_models(struct plan *plan, struct error *error) {
    for (size_t i = 0; i < plan->model_count; i++)
        if (!add_model(plan, &plan->models[i], error))
            return false;
    return true;
}
