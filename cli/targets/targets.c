#include "cli/targets/targets.h"

#include "cli/targets/plan.h"
#include "common/base/files.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <stdlib.h>

const struct option_spec target_options[] = {
    {"model", OPTION_TEXT, "MODEL",
     "a config.json, its folder, a built-in name or a cached Hugging Face id", .repeats = true,
     .known_as = "config"},
    {"tp", OPTION_INT, "N", "tensor-parallel size", "1", .min = 1, .max = MODEL_MAX_TP,
     .repeats = true, .known_as = "tensor-parallel-size"},
    {"ep", OPTION_FLAG, NULL, "deal whole experts out to the ranks",
     .known_as = "enable-expert-parallel"},
    {"quant", OPTION_TEXT, "NAME", "quantisation to tune for, if not the model's own",
     .choices = QUANT_CHOICES},
    {"dtype", OPTION_TEXT, "NAME", "activation type, if not the model's own or else bfloat16",
     .choices = "bfloat16|float16"},
    {"lora-rank", OPTION_INT, "R", "also tune the model's LoRA layers, for adapters of this rank",
     .min = 1, .max = 512, .known_as = "max-lora-rank"},
    {"max-loras", OPTION_INT, "N", "adapters in one batch, as the server is told", "1", .min = 1,
     .max = LORA_MAX_ADAPTERS},
    {"trust-remote-code", OPTION_FLAG, NULL, "let vLLM run the model's own code"},
    {"traffic", OPTION_TEXT, "LOG", "batch sizes and their weights, from a server's log",
     .repeats = true},
    {"shape", OPTION_TEXT, "NxK[,NAME=VALUE...]", "a dense weight, or a custom kernel's sizes",
     .repeats = true},
    {"moe-shape", OPTION_TEXT, "E=..,N=..,hidden=..,top_k=..", "an MoE layer on one rank",
     .repeats = true},
    {"from-log", OPTION_TEXT, "FILE", "the files that vLLM's log misses (- is standard input)",
     .repeats = true},
    {"kernel", OPTION_TEXT, "NAME_OR_FOLDER", "tune only this kernel", .repeats = true},
    {"plugin", OPTION_FLAG, NULL,
     "also choose each dense layer's implementation, for tunefleet's vLLM plugin"},
    {"batch-sizes", OPTION_TEXT, "M,M,...", "batch sizes, instead of vLLM's 18", .repeats = true},
    {"max-num-batched-tokens", OPTION_INT, "N", "extend the batch sizes up to the server's limit",
     .min = 1, .max = MAX_DIMENSION},
    {"routing", OPTION_TEXT, "NAME", "how tokens choose experts", "uniform", "uniform|skewed"},
    {"platform", OPTION_TEXT, "NAME", "where vLLM will serve, which decides its flags",
     .choices = "xpu|cuda|rocm"},
    {"vllm", OPTION_TEXT, "PATH", "a vLLM package, checkout or unpacked wheel",
     .from_environment = true},
    {"python", OPTION_TEXT, "PATH", "the Python of vLLM's environment", "python3",
     .from_environment = true},
    {0},
};

bool targets_given(const struct options *options) {
    return options_given(options, "model") || options_given(options, "shape") ||
           options_given(options, "moe-shape") || options_given(options, "from-log");
}

bool targets_check_python(const struct options *options, struct error *error) {
    if (!options_given(options, "python"))
        return true;
    const char *name = options_text(options, "python");
    char *found = process_find(name);
    bool runnable = found != NULL;
    free(found);
    return runnable ||
           error_set(error, ERROR_INPUT, "--python %s is not a program that can be run%s", name,
                     folder_exists(name) ? "; give its bin/python" : "");
}

bool targets_find_vllm(const struct options *options, struct vllm_install *vllm,
                       struct error *error) {
    const char *python = options_given(options, "python") ? options_text(options, "python") : NULL;
    return vllm_locate(options_text(options, "vllm"), python, vllm, error);
}

struct lora_serving targets_lora(const struct options *options) {
    int64_t rank = options_int(options, "lora-rank");
    if (!rank && options_given(options, "max-loras"))
        rank = LORA_DEFAULT_RANK;
    return (struct lora_serving){rank, rank ? options_int(options, "max-loras") : 0,
                                 lora_has_own_stream()};
}

/* Whoever writes `--model A --quant X --model B --quant Y` does not mean Y for both. */
static bool check_single(const struct options *options, const char *name, struct error *error) {
    for (size_t i = 0; i < options_count(options, name); i++) {
        if (!text_equal(options_at(options, name, i), options_text(options, name)))
            return error_set(error, ERROR_INPUT,
                             "--%s holds for every model and shape; run one command for each value",
                             name);
    }
    return true;
}

static json_t *resolve(struct plan plan, const char *backend, struct error *error) {
    const struct options *options = plan.options;
    if (!check_single(options, "quant", error) || !check_single(options, "dtype", error))
        return NULL;
    plan.serving.backend = backend ? backend : options_text(options, "platform");
    bool ok = plan_start(&plan, error) && plan_open_models(&plan, error) &&
              plan_add_shapes(&plan, error) && plan_add_logs(&plan, error) &&
              plan_add_models(&plan, error);
    return plan_finish(&plan, ok, error);
}

json_t *targets_resolve(const struct options *options, const char *backend, struct error *error) {
    return resolve((struct plan){options, .tuning = true}, backend, error);
}

json_t *targets_with_choices(const struct options *options, const char *backend,
                             struct error *error) {
    return resolve((struct plan){options, .tuning = true, .optional_races = true}, backend, error);
}

json_t *targets_survey(const struct options *options, struct error *error) {
    return resolve((struct plan){options}, NULL, error);
}

json_t *targets_problems(const json_t *targets, bool with_batches) {
    json_t *wanted = targets ? json_array() : NULL, *job, *target;
    size_t i, j;
    json_array_foreach (json_object_get(targets, "jobs"), i, job) {
        json_t *kernel = json_object_get(job, "kernel");
        json_t *problems = json_object_get(job, "problems");
        if (!problems)
            json_array_append_new(wanted, json_pack("{sO}", "kernel", kernel));
        json_array_foreach (problems, j, target)
            json_array_append_new(
                wanted, json_pack("{sO sO sO*}", "kernel", kernel, "problem",
                                  json_object_get(target, "problem"), "batches",
                                  with_batches ? json_object_get(target, "batches") : NULL));
    }
    return wanted;
}
