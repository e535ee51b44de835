/* --from-log: the experts behind the name of an MoE file, which lacks the hidden size and top-k. */
#include "cli/targets/plan.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <inttypes.h>

enum {
    MAX_FUSED_SHARED = 2
};

/* What the name shows. */
struct name {
    int64_t experts, n, block_n, block_k;
    enum quant quant;
};

/* How a rank comes to hold those experts. */
struct share {
    int64_t tp; /* 0 if it cannot */
    bool ep;
    int64_t shared; /* experts that every token gets, fused with the routed ones */
    bool assumed;   /* the ranks do not simply divide the experts */
};

/* EPLB adds copies of experts, and an uneven split leaves the last ranks one short. */
static bool may_hold(int64_t ranks, int64_t held, int64_t all) {
    return ranks > 1 && ranks * (held + 1) > all && 2 * ranks * (held - 1) < 3 * all;
}

static struct share share_of(const struct model_layer *layer, const struct name *name,
                             const struct serving_log *log) {
    int64_t width = layer->outputs[0].units, extra = name->experts - layer->experts;
    if (!layer->experts || width % name->n || width / name->n > MODEL_MAX_TP)
        return (struct share){0};
    if (extra >= 0)
        return (struct share){extra <= MAX_FUSED_SHARED ? width / name->n : 0, false, extra,
                              extra > 0};
    if (width != name->n)
        return (struct share){0};
    int64_t ranks = log->tp * log->dp, all = layer->experts;
    if (!may_hold(ranks, name->experts, all))
        ranks = all % name->experts ? 0 : all / name->experts;
    for (int64_t power = 2; !ranks && power <= MODEL_MAX_TP; power *= 2)
        ranks = may_hold(power, name->experts, all) ? power : 0;
    ranks = ranks ? ranks : (all + name->experts - 1) / name->experts;
    return (struct share){ranks <= MODEL_MAX_TP ? ranks : 0, true, 0, ranks * name->experts != all};
}

static const struct model_layer *find_experts(const struct model *model, const struct name *name,
                                              const struct serving_log *log) {
    const struct model_layer *found = NULL;
    for (size_t i = 0; i < model->layer_count; i++)
        if (share_of(&model->layers[i], name, log).tp &&
            (!found || quant_of_file(model->layers[i].scheme.quant) == name->quant))
            found = &model->layers[i];
    return found;
}

static bool add_model_experts(struct plan *plan, struct plan_model *given,
                              const struct model_layer *found, const struct name *name,
                              struct share share, struct error *error) {
    const struct model *model = given->model;
    struct model_layer source = *found;
    source.top_k += share.shared;
    given->logged = plan->serving;
    given->logged.tp = share.tp;
    given->logged.ep = share.ep;
    if (share.assumed)
        plan_warn(plan,
                  "%s: a rank holds %" PRId64 " of its %" PRId64 " experts, so the log is taken to "
                  "be of %" PRId64 " rank%s with %s",
                  model->name, name->experts, found->experts, share.tp, text_plural(share.tp),
                  share.shared ? "a fused shared expert"
                               : "redundant experts, fused shared ones or an uneven split");
    struct rank_layer layer = {
        &source,      name->n, source.input.unit_size, name->experts, share.ep ? share.tp : 1,
        source.scheme};
    if (quant_of_file(source.scheme.quant) != name->quant ||
        (quant_is_grouped(name->quant) && !layer.scheme.group_size))
        layer.scheme = scheme_usual(name->quant);
    layer.scheme.block_n = name->block_n;
    layer.scheme.block_k = name->block_k;
    rank_layer_fit_group(&layer);
    plan_warn_of_format(plan, model, &layer);
    json_t *problem = rank_layer_problem(&layer, "moe");
    json_t *row =
        plan_add_model_row(plan, model, share.tp, source.name, source.count, "moe", problem);
    bool ok = plan_offer(plan, "moe", problem, model->dtype, row, error);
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

/* Marlin's packed weights once made an expert look twice as wide as the hidden size. */
static bool warn_of_marlin(struct plan *plan, const struct name *name) {
    for (const struct plan_model *given = plan->models; given < plan->models + plan->model_count;
         given++)
        for (size_t i = 0; i < given->model->layer_count; i++) {
            const struct model_layer *layer = &given->model->layers[i];
            if (!layer->experts || name->n != 2 * layer->input.unit_size)
                continue;
            plan_warn(plan,
                      "left out E=%" PRId64 ",N=%" PRId64
                      ": N is twice the hidden size, so this is "
                      "the Marlin kernel of an older vLLM, which no tuned file makes faster",
                      name->experts, name->n);
            return true;
        }
    return false;
}

static bool refuse_incomplete(struct plan *plan, const struct name *name, struct error *error) {
    g_autofree char *block =
        name->block_n
            ? g_strdup_printf(",block_n=%" PRId64 ",block_k=%" PRId64, name->block_n, name->block_k)
            : g_strdup("");
    return plan_refuse(
        plan, error,
        "the log misses an MoE file, whose name lacks the hidden size and top-k: %s, "
        "or --moe-shape E=%" PRId64 ",N=%" PRId64 ",hidden=..,top_k=..,quant=%s%s",
        plan->model_count ? "the given models have no such experts, so give the "
                            "--model that was served"
                          : "add the --model that was served",
        name->experts, name->n, quant_name(name->quant), block);
}

bool plan_add_logged_experts(struct plan *plan, const struct serving_log *log, const json_t *shown,
                             struct error *error) {
    struct name name = {json_get_int(shown, "E", 0), json_get_int(shown, "N", 0),
                        json_get_int(shown, "block_n", 0), json_get_int(shown, "block_k", 0)};
    bool completed = false, ok = quant_parse(json_get_string(shown, "quant", NULL), &name.quant);
    for (size_t i = 0; i < plan->model_count && ok; i++) {
        const struct model_layer *found = find_experts(plan->models[i].model, &name, log);
        completed |= found != NULL;
        ok = !found || add_model_experts(plan, &plan->models[i], found, &name,
                                         share_of(found, &name, log), error);
    }
    if (completed || !is_unmet(plan, shown) || warn_of_marlin(plan, &name))
        return ok;
    json_object_set_new(plan_add_row(plan, "--from-log", shown), "kind", json_string("moe"));
    return refuse_incomplete(plan, &name, error);
}
