/* --lora-rank and --max-loras: the two steps that adapters add to each linear layer. */
#include "cli/targets/plan.h"

#include "cli/targets/targets.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>

bool plan_read_lora(struct plan *plan, struct error *error) {
    const struct options *options = plan->options;
    plan->lora = targets_lora(options);
    if (plan->lora.rank && !options_given(options, "model"))
        plan_warn(plan, "--lora-rank and --max-loras apply only to --model; a shape has the fields "
                        "rank and max_loras");
    g_autofree char *rank = xasprintf("%lld", (long long)plan->lora.rank);
    return !plan->lora.rank || text_is_choice(rank, LORA_RANKS) ||
           error_set(error, ERROR_INPUT,
                     "--lora-rank is the server's --max-lora-rank, which is one of " LORA_RANKS);
}

static json_t *add_row(struct plan *plan, const struct model *model, const struct serving *serving,
                       const struct model_layer *layer, const struct lora_step *step) {
    g_autofree char *name = xasprintf("%s LoRA %s", layer->name, step->name);
    struct reach reach = lora_reach(serving);
    json_t *row =
        plan_add_model_row(plan, model, serving->tp, name, layer->count, "lora", step->problem);
    json_object_set_new(json_object_get(row, "sizes"), "op", json_string(step->name));
    json_object_update_new(row, json_pack("{sb sb ss sn ss*}", "excluded", false, "reachable", true,
                                          "serve_flags", reach.flags, "reason", "serve_variable",
                                          reach.variable));
    return row;
}

bool plan_add_lora(struct plan *plan, const struct model *model, const struct serving *serving,
                   const struct split *split, bool *tuned, struct error *error) {
    bool ok = true;
    for (size_t i = 0; plan->lora.rank && i < split->layer_count; i++) {
        const struct rank_layer *layer = &split->layers[i];
        for (int at = 0; ok && at < LORA_STEPS && lora_adapts(layer); at++) {
            struct lora_step step = lora_step_of(layer, &plan->lora, at);
            json_t *row = add_row(plan, model, serving, layer->source, &step);
            ok = plan_offer(plan, step.kernel, step.problem, model->dtype, row, error);
            *tuned |= json_array_size(json_object_get(row, "kernels")) > 0;
            json_decref(step.problem);
        }
    }
    return ok;
}
