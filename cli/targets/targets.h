/* What to tune: the flags that `shapes`, `tune`, `export` and `report` share. */
#pragma once

#include "cli/options.h"
#include "engine/vllm/install.h"
#include "engine/vllm/lora_layers.h"

#include <jansson.h>

extern const struct option_spec target_options[];

/* Whether a model, a shape or a log was given. */
bool targets_given(const struct options *options);
/* Fails if --python is given and cannot be run. */
MUST_CHECK bool targets_check_python(const struct options *options, struct error *error);
/* The user's vLLM and its Python, from --vllm and --python. */
MUST_CHECK bool targets_find_vllm(const struct options *options, struct vllm_install *vllm,
                                  struct error *error);

/* From --lora-rank and --max-loras; the rank is 0 if neither is given. */
struct lora_serving targets_lora(const struct options *options);

/* Resolves the flags, refusing what cannot be tuned (ERROR_INPUT) and logging warnings. Gives
 *   {"models": [{"name", "argument", "tp", "ep", "quant", "serve_flags": [words]}],
 *    "device_names": [names that --from-log found],
 *    "jobs": [{"kernel": name, "source": what `kernel_open` takes,
 *              "problems": [{"problem": {...}, "batches": [ascending],
 *                            "uses": [{"model", "tp", "layer", "count": layers of it}]}]}]}
 * with each problem once. "serve_flags" choose the kernels; they hold neither tp nor ep. `backend`
 * ("xpu", "cuda", "rocm"; NULL: --platform, else unknown) is for saying whether vLLM can reach each
 * layer's kernel. */
json_t *targets_resolve(const struct options *options, const char *backend, struct error *error);

/* The same, and without --plugin also the jobs of the plugin's choices, marked "optional". */
json_t *targets_with_choices(const struct options *options, const char *backend,
                             struct error *error);

/* The same for `shapes`, which warns where `tune` would refuse. Adds "warnings", and "layers":
 * every weight shape, tuned or not (docs/models.md). */
json_t *targets_survey(const struct options *options, struct error *error);

/* A new [{"kernel", "problem"?, "batches"?}] of resolved targets; NULL if they are. */
json_t *targets_problems(const json_t *targets, bool with_batches);
