/* The files of vLLM's block-FP8 GEMM: one for each weight shape. */
#include "engine/vllm/flat.h"
#include "engine/vllm/launch.h"
#include "engine/vllm/name.h"

#include <string.h>

static char *file_name(const char *kernel, const json_t *problem, const char *device,
                       struct error *error) {
    (void)kernel;
    struct text name = {0};
    bool ok = name_add_size(&name, "N=", problem, "N", error) &&
              name_add_size(&name, ",K=", problem, "K", error);
    text_printf(&name, ",device_name=%s,dtype=fp8_w8a8", device);
    return name_finish(&name, ok && name_add_block(&name, problem, error));
}

static const char *parse(const struct file_name *name, struct gemm_name *parts) {
    char stem[LAYOUT_MAX_FILE_NAME + 1];
    name_stem(name, stem);
    return gemm_name_parse(stem, "N=", ",K=", parts);
}

static const char *parse_name(struct file_name *name) {
    struct gemm_name parts;
    const char *expected = parse(name, &parts);
    memcpy(name->device, parts.device, sizeof name->device);
    name->sglang_spelling = parts.spaced_block;
    return expected;
}

static bool is_block_fp8(const struct gemm_name *parts) {
    return text_equal(parts->dtype, "fp8_w8a8") && parts->block_n;
}

static bool is_sglangs(const struct gemm_name *parts) {
    return text_is_choice(parts->dtype, "fp8_w8a8_channelwise|bf16_fp32");
}

static json_t *name_problem(const struct file_name *name, struct error *error) {
    struct gemm_name parts;
    parse(name, &parts);
    if (!gemm_name_tunable(&parts, is_block_fp8(&parts), error))
        return NULL;
    return json_pack("{sI sI sI sI}", "N", (json_int_t)parts.sizes[0], "K",
                     (json_int_t)parts.sizes[1], "block_n", (json_int_t)parts.block_n, "block_k",
                     (json_int_t)parts.block_k);
}

static void lint_name(struct config_file *file) {
    struct gemm_name parts;
    parse(&file->name, &parts);
    gemm_name_lint(file, &parts);
    if (*parts.backend)
        config_file_report(file, SEVERITY_ERROR, "name", -1, "vLLM never looks for backend=%s here",
                           parts.backend);
    else if (is_sglangs(&parts))
        config_file_report(file, SEVERITY_ERROR, "sglang-name", -1,
                           "dtype=%s is for a kernel of SGLang's, which vLLM does not have",
                           parts.dtype);
    else if (text_equal(parts.dtype, "int8_w8a8") && parts.block_n)
        config_file_report(
            file, SEVERITY_WARNING, "other-kernel", -1,
            "only a vLLM with the block-INT8 kernel reads this file, and 0.35 has none");
    else if (!is_block_fp8(&parts))
        config_file_report(file, SEVERITY_ERROR, "dead-dtype", -1,
                           "vLLM never looks for this name: a dense one ends in "
                           "dtype=fp8_w8a8,block_shape=[N,K].json");
}

static json_t *read_entry(struct config_file *file, int64_t batch, const json_t *entry) {
    static const char *const required[] = {"BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K",
                                           "GROUP_SIZE_M", NULL};
    struct gemm_name parts;
    parse(&file->name, &parts);
    if (*parts.backend)
        return NULL;
    struct entry_check check = launch_begin(file, batch);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)entry, key, value)
        launch_check_setting(&check, key, value);
    for (const char *const *needed = required; *needed; needed++)
        launch_require(&check, entry, *needed, "");
    if (parts.sizes[1] > parts.block_k)
        launch_check_k_tile(&check, parts.block_k, "the kernel");
    launch_check_shared_memory(&check, LAUNCH_GEMM_TILES, 1, 1);
    return launch_end(&check);
}

static void read_file(struct config_file *file, json_t *content) {
    struct gemm_name parts;
    parse(&file->name, &parts);
    if (!is_sglangs(&parts))
        flat_read(file, content, &(struct flat_reader){read_entry, flat_refuse_key, true});
}

const struct layout layout_dense = {
    .id = "vllm-dense",
    .kernel = "vllm-fp8-gemm",
    .kind = "dense",
    .layers = "dense layers",
    .switches = "--linear-backend",
    .pattern = "N=*.json",
    .fields = (const char *const[]){"N", "K", "block_n", "block_k", NULL},
    .package_folder = "model_executor/layers/quantization/utils/configs",
    .file_name = file_name,
    .parse_name = parse_name,
    .name_problem = name_problem,
    .keys = flat_keys,
    .lint_name = lint_name,
    .read = read_file,
    .render = flat_render,
};
