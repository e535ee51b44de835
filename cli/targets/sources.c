/* Opening the models: from their configs, and through the user's vLLM where it can be imported. */
#include "cli/targets/plan.h"

#include "cli/targets/targets.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "engine/vllm/reach.h"

static void apply_quant(struct plan *plan, struct model *model) {
    enum quant quant;
    struct scheme stored = *model_scheme(model);
    if (!quant_parse(options_text(plan->options, "quant"), &quant) || !model_assume(model, quant))
        return;
    bool online = quant == QUANT_FP8_BLOCK && stored.quant == QUANT_NONE;
    plan_warn(plan,
              "%s is stored as %s, so the files will serve only a checkpoint of it that is %s%s",
              model->name, stored.quant == QUANT_NONE ? model->dtype : scheme_name(&stored),
              quant == QUANT_NONE ? "unquantised" : quant_name(quant),
              !online                ? ""
              : plan->serving.recent ? ", or this one under --quantization fp8_per_block"
                                     : "; vLLM's online FP8 has no blocks");
}

static bool open_model(struct plan *plan, const char *argument, struct error *error) {
    struct plan_model *given = ARRAY_APPEND(plan->models, plan->model_count);
    given->argument = argument;
    if (!model_source_open(argument, &given->source, error) || !model_check(&given->source, error))
        return false;
    given->read = model_read(&given->source, &given->unreadable);
    return true;
}

/* Asking takes many seconds. Built-in models are tested against vLLM, --quant describes another
 * checkpoint than the config does, and a log has the sizes already. */
static bool is_worth_asking(const struct plan *plan, const struct plan_model *given) {
    const struct options *options = plan->options;
    bool completes_log = options_given(options, "from-log") && !options_given(options, "tp");
    return !given->read || !(options_given(options, "quant") || completes_log ||
                             (given->source.built_in && !*options_passed_on(options)));
}

static bool ask_vllm(struct plan *plan, const struct vllm_install *vllm, struct error *error) {
    const struct options *options = plan->options;
    size_t sizes = MAX(options_count(options, "tp"), 1);
    plan->questions = xcalloc(plan->model_count * sizes, sizeof *plan->questions);
    for (struct plan_model *given = plan->models; given < plan->models + plan->model_count;
         given++) {
        given->answers = &plan->questions[plan->question_count];
        for (size_t i = 0; i < sizes && is_worth_asking(plan, given); i++, given->answer_count++)
            plan->questions[plan->question_count++] = (struct question){
                &given->source, plan_tp_at(plan, i), options_given(options, "ep")};
    }
    struct inquiry inquiry = {vllm, plan->serving.backend, options_passed_on(options),
                              options_text(options, "dtype"),
                              options_given(options, "trust-remote-code")};
    return !plan->question_count ||
           inquiry_run(&inquiry, plan->questions, plan->question_count, error);
}

static bool settle(struct plan *plan, struct plan_model *given, struct error *error) {
    bool all_built = given->answer_count > 0;
    given->model = given->read;
    for (size_t i = 0; i < given->answer_count; i++) {
        struct question *answer = &given->answers[i];
        const char *name = given->source.name;
        if (answer->failure)
            plan_warn(plan, "%s: vLLM could not build it, so only its config is read: %s", name,
                      answer->failure);
        if (answer->draft_failure)
            plan_warn(plan, "%s: its draft layers are left out: %s", name, answer->draft_failure);
        if (answer->model && answer->model->guess)
            plan_warn(plan, "%s: %s", name, answer->model->guess);
        if (answer->model)
            apply_quant(plan, answer->model);
        given->model = given->model ? given->model : answer->model;
        all_built &= answer->model != NULL;
    }
    if (all_built)
        return true;
    if (!given->read) {
        *error = given->unreadable;
        return false;
    }
    if (given->read->guess)
        plan_warn(plan, "%s: %s", given->read->name, given->read->guess);
    apply_quant(plan, given->read);
    return true;
}

int64_t plan_tp_at(const struct plan *plan, size_t index) {
    int64_t tp;
    return index < options_count(plan->options, "tp") &&
                   text_to_int(options_at(plan->options, "tp", index), &tp)
               ? tp
               : options_int(plan->options, "tp");
}

bool plan_open_models(struct plan *plan, struct error *error) {
    const struct options *options = plan->options;
    size_t count = options_count(options, "model");
    if (!count && (options_given(options, "tp") || options_given(options, "ep")))
        plan_warn(plan, "--tp and --ep apply only to --model; a shape is already one rank's");
    struct vllm_install vllm = {0};
    struct error absent;
    bool named = options_given(options, "vllm");
    bool found = count && targets_find_vllm(options, &vllm, named ? error : &absent);
    /* Without a vLLM, only the flags that are safe in every known version are given. */
    plan->serving.recent = found && reach_version_is_recent(vllm.version);
    bool ok = found || !named || !count;
    for (size_t i = 0; ok && i < count; i++)
        ok = open_model(plan, options_at(options, "model", i), error);
    ok = ok && (!found || ask_vllm(plan, &vllm, error));
    for (size_t i = 0; ok && i < count; i++)
        ok = settle(plan, &plan->models[i], error);
    vllm_install_free(&vllm);
    return ok;
}
