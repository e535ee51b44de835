/* Names that vLLM never looks up. */
#include "common/base/memory.h"
#include "common/base/text.h"
#include "engine/vllm/lint.h"

#include <stdlib.h>

static void check_device(struct vllm_config *config) {
    const struct vllm_name *name = &config->name;
    struct error fault;
    char *spelt = vllm_device_name(name->device, name->kind == VLLM_FILE_MOE, &fault);
    if (!spelt)
        lint_report(config, LINT_ERROR, "device-name", -1, "%s", fault.message);
    else if (!text_equal(spelt, name->device))
        lint_report(config, LINT_ERROR, "device-name", -1,
                    "vLLM never looks for this name: it spells the device %s", spelt);
    free(spelt);
}

static void check_dense_dtype(struct vllm_config *config) {
    const struct vllm_name *name = &config->name;
    if (text_equal(name->dtype, "int8_w8a8") && name->block_n)
        lint_report(config, LINT_WARNING, "other-kernel", -1,
                    "only a vLLM with the block-INT8 kernel reads this file, and 0.35 has none");
    else if (!text_equal(name->dtype, "fp8_w8a8") || !name->block_n)
        lint_report(config, LINT_ERROR, "dead-dtype", -1,
                    "vLLM never looks for this name: a dense one ends in "
                    "dtype=fp8_w8a8,block_shape=[N,K].json");
}

static void check_moe_dtype(struct vllm_config *config) {
    static const char *const live[] = {"",           "fp8_w8a8",   "fp8_w8a16",
                                       "int8_w8a16", "int4_w4a16", "float32"};
    const struct vllm_name *name = &config->name;
    bool is_live = false;
    for (size_t i = 0; i < ARRAY_LENGTH(live); i++)
        is_live |= text_equal(name->dtype, live[i]);
    if (!is_live)
        lint_report(config, LINT_ERROR, "dead-dtype", -1,
                    "vLLM never looks for dtype=%s: it writes %s", name->dtype,
                    text_starts_with(name->dtype, "f") && !text_ends_with(name->dtype, "16")
                        ? "dtype=fp8_w8a8 for FP8"
                        : "no dtype for bfloat16, float16 and int8 w8a8");
    else if (name->block_n && !*name->dtype)
        lint_report(config, LINT_WARNING, "block-without-dtype", -1,
                    "only a block-INT8 model reads this name; block FP8 needs dtype=fp8_w8a8");
    else if (name->block_n && text_starts_with(name->dtype, "int"))
        lint_report(config, LINT_ERROR, "dead-dtype", -1,
                    "vLLM never looks for this name: dtype=%s has no block_shape", name->dtype);
}

void lint_name(struct vllm_config *config) {
    const struct vllm_name *name = &config->name;
    check_device(config);
    if (name->kind == VLLM_FILE_TUNEFLEET)
        return;
    if (name->spaced_block)
        lint_report(config, LINT_ERROR, "sglang-name", -1,
                    "the space in block_shape is SGLang's spelling, which vLLM never looks for");
    if (name->per_channel)
        lint_report(config, LINT_ERROR, "sglang-name", -1,
                    "per_channel_quant is SGLang's spelling, which vLLM never looks for");
    if (name->down && !(text_equal(name->dtype, "fp8_w8a8") && name->block_n))
        lint_report(config, LINT_ERROR, "sglang-name", -1,
                    "vLLM uses a _down file only for block FP8; this one is SGLang's");
    if (text_equal(name->backend, "flydsl") && name->kind == VLLM_FILE_MOE)
        lint_report(config, LINT_WARNING, "other-kernel", -1,
                    "the file is for the FlyDSL kernel, so its entries were not checked");
    else if (*name->backend)
        lint_report(config, LINT_ERROR, "name", -1, "vLLM never looks for backend=%s here",
                    name->backend);
    else if (name->kind == VLLM_FILE_MOE)
        check_moe_dtype(config);
    else
        check_dense_dtype(config);
}
