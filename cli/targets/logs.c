/* --from-log: the problems behind the files that vLLM did not find. */
#include "cli/targets/plan.h"
#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "engine/layout.h"
#include "engine/vllm/serving_log.h"

#include <inttypes.h>

/* What the name of an MoE file shows. */
struct logged_experts {
    int64_t experts, n, block_n, block_k;
};

static json_t *add_row(struct plan *plan, const char *operation, const json_t *problem) {
    json_t *row = plan_add_row(plan, "--from-log", problem);
    json_object_set_new(row, "kind", json_string(text_equal(operation, "moe") ? "moe" : "dense"));
    return row;
}

/* The split under which a rank holds the experts that the name shows; tp is 0 if there is none. */
static struct serving split_shown(const struct plan *plan, const struct model_layer *layer,
                                  const struct logged_experts *name) {
    struct serving serving = plan->serving;
    int64_t width = layer->outputs[0].units;
    serving.ep = layer->experts != name->experts;
    int64_t whole = serving.ep ? layer->experts : width;
    int64_t part = serving.ep ? name->experts : name->n;
    bool fits = layer->experts && whole % part == 0 && (!serving.ep || width == name->n);
    serving.tp = fits && whole / part <= MODEL_MAX_TP ? whole / part : 0;
    return serving;
}

static const struct model_layer *find_experts(const struct plan *plan, const struct model *model,
                                              const struct logged_experts *name, enum quant quant) {
    const struct model_layer *found = NULL;
    for (size_t i = 0; i < model->layer_count; i++)
        if (split_shown(plan, &model->layers[i], name).tp &&
            (!found || model->layers[i].scheme.quant == quant))
            found = &model->layers[i];
    return found;
}

static bool add_model_experts(struct plan *plan, struct plan_model *given,
                              const struct model_layer *source, const struct logged_experts *name,
                              enum quant quant, struct error *error) {
    given->logged = split_shown(plan, source, name);
    struct rank_layer layer = {source,
                               name->n,
                               source->input.unit_size,
                               name->experts,
                               given->logged.ep ? given->logged.tp : 1,
                               source->scheme};
    if (source->scheme.quant != quant || (quant_is_grouped(quant) && !layer.scheme.group_size))
        layer.scheme = scheme_usual(quant);
    layer.scheme.block_n = name->block_n;
    layer.scheme.block_k = name->block_k;
    rank_layer_fit_group(&layer);
    json_t *problem = rank_layer_problem(&layer, "moe");
    json_t *row = add_row(plan, "moe", problem);
    json_object_update_new(row, json_pack("{sssIsssI}", "model", given->model->name, "tp",
                                          (json_int_t)given->logged.tp, "layer", source->name,
                                          "count", (json_int_t)source->count));
    bool ok = plan_offer(plan, "moe", problem, given->model->dtype, row, error);
    json_decref(problem);
    return ok;
}

/* Whether a kernel would tune these experts, and no --moe-shape has given them to it. */
static bool is_unmet(const struct plan *plan, const json_t *shown) {
    for (size_t i = 0; i < plan->kernel_count; i++) {
        bool unmet = plan_kernel_takes(&plan->kernels[i], "moe", shown);
        const char *key;
        json_t *entry;
        json_object_foreach (plan->kernels[i].problems, key, entry) {
            json_t *problem = json_object_get(entry, "problem"), *merged = json_copy(problem);
            json_object_update(merged, (json_t *)shown);
            unmet = unmet && !json_equal(merged, problem);
            json_decref(merged);
        }
        if (unmet)
            return true;
    }
    return false;
}

static bool add_experts(struct plan *plan, const struct logged_experts *name, const json_t *shown,
                        struct error *error) {
    enum quant quant;
    bool completed = false, ok = quant_parse(json_get_string(shown, "quant", NULL), &quant);
    for (size_t i = 0; i < plan->model_count && ok; i++) {
        const struct model_layer *source = find_experts(plan, plan->models[i].model, name, quant);
        completed |= source != NULL;
        ok = !source || add_model_experts(plan, &plan->models[i], source, name, quant, error);
    }
    if (completed || !is_unmet(plan, shown))
        return ok;
    add_row(plan, "moe", shown);
    struct text block = {0};
    text_printf(&block, "%s", quant_name(quant));
    if (name->block_n)
        text_printf(&block, ",block_n=%" PRId64 ",block_k=%" PRId64, name->block_n, name->block_k);
    ok = plan_refuse(plan, error,
                     "the log misses an MoE file, whose name lacks the hidden size and top-k: %s, "
                     "or --moe-shape E=%" PRId64 ",N=%" PRId64 ",hidden=..,top_k=..,quant=%s",
                     plan->model_count ? "the given models have no such experts, so give the "
                                         "--model that was served"
                                       : "add the --model that was served",
                     name->experts, name->n, block.data);
    text_free(&block);
    return ok;
}

static bool add_file(struct plan *plan, const char *file, struct error *error) {
    struct file_name name;
    if (!layout_parse_name(file, &name, error))
        return false;
    struct error fault = {.message = "the name is SGLang's, whose kernels are not vLLM's"};
    json_t *shown = name.other_engine ? NULL : layout_name_problem(&name, &fault);
    if (!shown) {
        plan_warn(plan, "left out %s: %s", file, fault.message);
        return true;
    }
    if (*name.device)
        plan_note(plan, "device_names", json_text(name.device));
    if (!plan->serving.backend)
        plan->serving.backend = card_backend(name.device);
    const char *dtype = plan->model_count ? plan->models[0].model->dtype : NULL;
    struct logged_experts experts = {json_get_int(shown, "E", 0), json_get_int(shown, "N", 0),
                                     json_get_int(shown, "block_n", 0),
                                     json_get_int(shown, "block_k", 0)};
    bool ok = experts.experts ? add_experts(plan, &experts, shown, error)
                              : plan_offer(plan, "fp8-gemm", shown, dtype,
                                           add_row(plan, "fp8-gemm", shown), error);
    json_decref(shown);
    return ok;
}

bool plan_add_logs(struct plan *plan, struct error *error) {
    size_t count = options_count(plan->options, "from-log"), missed = 0;
    json_t *files = json_object(), *file;
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++)
        ok = vllm_log_read(options_at(plan->options, "from-log", i), files, error);
    const char *name;
    json_object_foreach (files, name, file) {
        if (ok && json_get_bool(file, "missed")) {
            ok = add_file(plan, name, error);
            missed++;
        }
    }
    bool alone = !plan->cells && !plan->model_count;
    const char *finding =
        json_object_size(files)
            ? "vLLM found every config file that the log names"
            : "the log has no \"Config file not found at\" warning; vLLM writes one only when it "
              "runs the Triton kernel (--linear-backend triton, --moe-backend triton)";
    if (ok && count && !missed && alone)
        ok = error_set(error, ERROR_INPUT, "%s", finding);
    else if (ok && count && !missed)
        plan_warn(plan, "%s", finding);
    json_decref(files);
    return ok;
}
