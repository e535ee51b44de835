/* --from-log: the problems behind the files that vLLM did not find, and no others. */
#include "cli/targets/plan.h"

#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "engine/layout.h"
#include "engine/vllm/backends.h"
#include "engine/vllm/foreign.h"

#include <inttypes.h>

static bool is_logged(const struct serving_log *log, const struct rank_layer *layer) {
    g_autofree char *start = g_strdup_printf("N=%" PRId64 ",K=%" PRId64 ",", layer->n, layer->k);
    for (size_t i = 0; !layer->experts && i < log->files->len; i++)
        if (text_starts_with(((const struct logged_file *)log->files->pdata[i])->name, start))
            return true;
    return false;
}

/* Unless its experts or the server's arguments have told, the split is the one under which the
 * model has most of the log's dense shapes. */
static void find_split(const struct plan *plan, struct plan_model *given,
                       const struct serving_log *log) {
    enum {
        LARGEST_TRIED = 64
    };
    size_t most = 0;
    struct serving serving = plan->serving, best = plan->serving;
    best.tp = log->tp ? log->tp : 1;
    for (serving.tp = 1; !log->tp && serving.tp <= LARGEST_TRIED; serving.tp++) {
        struct split split;
        struct error ignored;
        if (!model_split(given->model, &serving, &split, &ignored))
            continue;
        size_t found = 0;
        for (size_t i = 0; i < split.layer_count; i++)
            found += is_logged(log, &split.layers[i]);
        best = found > most ? serving : best;
        most = MAX(most, found);
        split_free(&split);
    }
    if (!given->logged.tp)
        given->logged = best;
}

/* Takes what a missed file lacks from each model that has such a layer. */
static bool complete(struct plan *plan, const struct plan_model *given, const char *kind,
                     const json_t *shown, bool *tuned, struct error *error) {
    const struct model *model = given->model;
    struct split split;
    struct error ignored;
    if (!model_split(model, &given->logged, &split, &ignored))
        return true;
    bool ok = true;
    if (text_equal(kind, "lora"))
        ok = plan_add_lora(plan, model, &given->logged, &split, tuned, error);
    if (text_equal(kind, "mamba") && split.mamba.head_size == json_get_int(shown, "headdim", 0) &&
        split.mamba.state_size == json_get_int(shown, "dstate", 0)) {
        split.mamba.state_dtype = json_get_string(shown, "cache_dtype", NULL);
        ok = plan_add_mamba(plan, model, given->logged.tp, &split, tuned, error);
    }
    for (size_t i = 0; ok && text_equal(kind, "dense") && i < split.layer_count; i++) {
        const struct rank_layer *layer = &split.layers[i];
        if (layer->experts || layer->n != json_get_int(shown, "N", 0) ||
            layer->k != json_get_int(shown, "K", 0))
            continue;
        json_t *row = plan_add_model_row(plan, model, given->logged.tp, layer->source->name,
                                         layer->source->count, kind, shown);
        ok = plan_offer(plan, "fp8-gemm", shown, model->dtype, row, error);
        *tuned = true;
    }
    split_free(&split);
    return ok;
}

static bool add_missed(struct plan *plan, const char *file, const char *kind, const json_t *shown,
                       struct error *error) {
    bool ok = true, tuned = false;
    for (size_t i = 0; ok && i < plan->model_count; i++)
        ok = complete(plan, &plan->models[i], kind, shown, &tuned, error);
    if (!ok || tuned)
        return ok;
    if (!text_equal(kind, "dense")) {
        plan_warn(plan, "left out %s: the name lacks the layers' sizes%s", file,
                  plan->model_count ? ", and the given models have no such layer"
                                    : "; --model would complete it");
        return true;
    }
    json_t *row = plan_add_row(plan, "--from-log", shown);
    json_object_set_new(row, "kind", json_string(kind));
    return plan_offer(plan, "fp8-gemm", shown,
                      plan->model_count ? plan->models[0].model->dtype : NULL, row, error);
}

/* Both steps are tuned together, whichever file the log names. */
static bool add_lora(struct plan *plan, const struct serving_log *log, const char *file,
                     struct error *error) {
    if (!plan->lora.rank) {
        plan->lora.rank = log->lora_rank;
        plan->lora.max_loras = log->max_loras;
    }
    if (plan->lora.rank)
        return add_missed(plan, file, "lora", NULL, error);
    plan_warn(plan,
              "left out %s: the log does not show the adapters' rank; --model with --lora-rank and "
              "--max-loras would complete it",
              file);
    return true;
}

/* A new object, or NULL with a warning on why the file is left out. */
static json_t *problem_of(struct plan *plan, const struct logged_file *file,
                          struct file_name *name) {
    struct error fault = {.message = "the log is SGLang's, whose kernels are not vLLM's. Its files "
                                     "would get entries that were timed on vLLM's kernel"};
    json_t *shown = NULL;
    if (file->foreign)
        error_set(&fault, ERROR_INPUT, "%s", foreign_name_owner(file->name));
    else if (!file->sglang && layout_parse_name(file->name, name, &fault))
        shown = layout_name_problem(name, &fault);
    if (shown && !layout_is_tunable(name->layout)) {
        error_set(&fault, ERROR_INPUT, "`export` writes it with the other LoRA files");
        json_decref(g_steal_pointer(&shown));
    }
    if (!shown)
        plan_warn(plan, "left out %s: %s", file->name, fault.message);
    return shown;
}

/* Experts go first, since their files show the split. */
static bool add_files(struct plan *plan, const struct serving_log *log, bool experts,
                      struct error *error) {
    const char *lora = !experts && log->default_lora ? "the LoRA files" : NULL;
    bool ok = true;
    for (size_t i = 0; ok && i < log->files->len; i++) {
        const struct logged_file *file = log->files->pdata[i];
        struct file_name name;
        json_t *shown = file->missed && experts == text_starts_with(file->name, "E=")
                            ? problem_of(plan, file, &name)
                            : NULL;
        if (!shown)
            continue;
        if (*name.device)
            plan_note(plan, "device_names", json_text(name.device));
        if (!plan->serving.backend)
            plan->serving.backend = card_backend(name.device);
        if (text_equal(name.layout->kind, "lora"))
            lora = file->name;
        else
            ok = experts ? plan_add_logged_experts(plan, log, shown, error)
                         : add_missed(plan, file->name, name.layout->kind, shown, error);
        json_decref(shown);
    }
    return ok && (!lora || add_lora(plan, log, lora, error));
}

static char *explain_no_miss(const struct serving_log *log) {
    struct text text = {0};
    text_printf(&text, log->files->len ? "vLLM found every config file that the log names"
                                       : "the log has no \"Config file not found at\" warning");
    for (size_t i = 0; i < log->backends->len; i++) {
        const struct logged_backend *row = &g_array_index(log->backends, struct logged_backend, i);
        bool triton = text_equal(backend_name(row->name), "Triton");
        text_printf(&text, ". The server runs %" PRId64 " %s layers with %s, which reads %s",
                    row->count, row->kind, row->name,
                    triton ? "tuned files with no flag" : "no tuned file");
    }
    if (log->backends->len)
        text_printf(&text, ". `tunefleet tune --model MODEL`, without the log, times that against "
                           "tuned Triton and says whether there is a gain");
    else if (!log->files->len)
        text_printf(&text, "; vLLM writes one only when it runs the Triton kernel "
                           "(--linear-backend triton, --moe-backend triton)");
    return text_take(&text);
}

static bool add_log(struct plan *plan, const struct serving_log *log, struct error *error) {
    bool missed = log->default_lora;
    for (size_t i = 0; i < log->files->len; i++)
        missed |= ((const struct logged_file *)log->files->pdata[i])->missed;
    if (!missed) {
        g_autofree char *finding = explain_no_miss(log);
        if (!plan->cells && !plan->model_count && !log->backends->len)
            return error_set(error, ERROR_INPUT, "%s", finding);
        plan_warn(plan, "%s", finding);
        return true;
    }
    if (!add_files(plan, log, true, error))
        return false;
    for (size_t i = 0; i < plan->model_count; i++)
        find_split(plan, &plan->models[i], log);
    bool only_foreign = !plan->cells && !plan->model_count && !log->default_lora;
    for (size_t i = 0; i < log->files->len; i++)
        only_foreign &= ((const struct logged_file *)log->files->pdata[i])->foreign;
    return add_files(plan, log, false, error) &&
           (!only_foreign || error_set(error, ERROR_INPUT, "the log misses no file of vLLM's own"));
}

bool plan_add_logs(struct plan *plan, struct error *error) {
    size_t count = options_count(plan->options, "from-log");
    struct serving_log log = serving_log_new();
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++)
        ok = serving_log_read(&log, options_at(plan->options, "from-log", i), error);
    ok = ok && (!count || add_log(plan, &log, error));
    serving_log_free(&log);
    return ok;
}
