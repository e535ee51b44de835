/* The files of vLLM's fused MoE kernel: one for each count, width and type of experts. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "engine/vllm/flat.h"
#include "engine/vllm/launch.h"
#include "engine/vllm/name.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct moe_dtype {
    const char *quant;
    const char *dtype;
    bool has_block;
} moe_dtypes[] = {
    {"none", "", false},
    {"fp8-block", "fp8_w8a8", true},
    {"fp8-tensor", "fp8_w8a8", false},
    {"w4a16", "int4_w4a16", false},
    {"w8a16", "int8_w8a16", false},
    /* These share a name with one above, which is what a name alone is taken for. */
    {"fp8-channel", "fp8_w8a8", false},
    {"int8-w8a8", "", false},
};

struct moe_name {
    struct gemm_name gemm;
    bool down; /* tunes only the second GEMM of the layer */
};

/* The H200 family shares its files. */
static char *spell_device(char *word) {
    char *pieces = xasprintf("_%s_", word);
    if (strstr(pieces, "_H200_")) {
        free(word);
        word = xstrdup("NVIDIA_H200");
    }
    free(pieces);
    return word;
}

static bool add_dtype(struct text *name, const json_t *problem, struct error *error) {
    const char *quant = json_get_string(problem, "quant", "none");
    for (size_t i = 0; i < ARRAY_LENGTH(moe_dtypes); i++) {
        if (!text_equal(quant, moe_dtypes[i].quant))
            continue;
        if (*moe_dtypes[i].dtype)
            text_printf(name, ",dtype=%s", moe_dtypes[i].dtype);
        return !moe_dtypes[i].has_block || name_add_block(name, problem, error);
    }
    return error_set(error, ERROR_INPUT, "vLLM has no MoE file for quant \"%s\"", quant);
}

static char *file_name(const char *kernel, const json_t *problem, const char *device,
                       struct error *error) {
    (void)kernel;
    struct text name = {0};
    bool ok = name_add_size(&name, "E=", problem, "E", error) &&
              name_add_size(&name, ",N=", problem, "N", error);
    text_printf(&name, ",device_name=%s", device);
    return name_finish(&name, ok && add_dtype(&name, problem, error));
}

static const char *parse(const struct file_name *name, struct moe_name *parts) {
    char stem[LAYOUT_MAX_FILE_NAME + 1];
    name_stem(name, stem);
    parts->down = text_ends_with(stem, "_down");
    if (parts->down)
        stem[strlen(stem) - strlen("_down")] = '\0';
    return gemm_name_parse(stem, "E=", ",N=", &parts->gemm);
}

static const char *parse_name(struct file_name *name) {
    struct moe_name parts;
    const char *expected = parse(name, &parts);
    memcpy(name->device, parts.gemm.device, sizeof name->device);
    name->sglang_spelling = parts.gemm.spaced_block;
    return expected;
}

static const char *quant_of(const struct gemm_name *name) {
    for (size_t i = 0; i < ARRAY_LENGTH(moe_dtypes); i++)
        if (text_equal(name->dtype, moe_dtypes[i].dtype) &&
            moe_dtypes[i].has_block == (name->block_n > 0))
            return moe_dtypes[i].quant;
    return NULL;
}

static json_t *name_problem(const struct file_name *name, struct error *error) {
    struct moe_name parts;
    parse(name, &parts);
    const struct gemm_name *gemm = &parts.gemm;
    if (parts.down && !*gemm->backend) {
        error_set(error, ERROR_INPUT, "tunefleet does not tune _down files");
        return NULL;
    }
    if (!gemm_name_tunable(gemm, quant_of(gemm), error))
        return NULL;
    return json_pack("{sI sI ss sI sI}", "E", (json_int_t)gemm->sizes[0], "N",
                     (json_int_t)gemm->sizes[1], "quant", quant_of(gemm), "block_n",
                     (json_int_t)gemm->block_n, "block_k", (json_int_t)gemm->block_k);
}

static bool is_live(const char *dtype) {
    return !*dtype || text_is_choice(dtype, "fp8_w8a8|fp8_w8a16|int8_w8a16|int4_w4a16|float32");
}

static void lint_dtype(struct config_file *file, const struct gemm_name *name) {
    if (!is_live(name->dtype))
        config_file_report(file, SEVERITY_ERROR, "dead-dtype", -1,
                           "vLLM never looks for dtype=%s: it writes %s", name->dtype,
                           text_starts_with(name->dtype, "f") && !text_ends_with(name->dtype, "16")
                               ? "dtype=fp8_w8a8 for FP8"
                               : "no dtype for bfloat16, float16 and int8 w8a8");
    else if (name->block_n && !*name->dtype)
        config_file_report(
            file, SEVERITY_WARNING, "block-without-dtype", -1,
            "only a block-INT8 model reads this name; block FP8 needs dtype=fp8_w8a8");
    else if (name->block_n && text_starts_with(name->dtype, "int"))
        config_file_report(file, SEVERITY_ERROR, "dead-dtype", -1,
                           "vLLM never looks for this name: dtype=%s has no block_shape",
                           name->dtype);
}

static void lint_name(struct config_file *file) {
    struct moe_name parts;
    parse(&file->name, &parts);
    const struct gemm_name *gemm = &parts.gemm;
    gemm_name_lint(file, gemm);
    if (parts.down && !(text_equal(gemm->dtype, "fp8_w8a8") && gemm->block_n))
        config_file_report(file, SEVERITY_ERROR, "sglang-name", -1,
                           "vLLM uses a _down file only for block FP8; this one is SGLang's");
    if (text_equal(gemm->backend, "flydsl"))
        config_file_report(file, SEVERITY_WARNING, "other-kernel", -1,
                           "the file is for the FlyDSL kernel, so its entries were not checked");
    else if (*gemm->backend)
        config_file_report(file, SEVERITY_ERROR, "name", -1, "vLLM never looks for backend=%s here",
                           gemm->backend);
    else
        lint_dtype(file, gemm);
}

/* Such weights go to the int4 and int8 weight-only kernel. */
static bool is_grouped(const struct gemm_name *name) {
    return text_is_choice(name->dtype, "int4_w4a16|int8_w8a16");
}

static void check_required(struct entry_check *check, const struct gemm_name *name,
                           const json_t *entry) {
    launch_require(check, entry, "BLOCK_SIZE_M", "");
    if (!is_grouped(name)) {
        launch_require(check, entry, "BLOCK_SIZE_N", "");
        launch_require(check, entry, "BLOCK_SIZE_K", "");
        launch_require(check, entry, "GROUP_SIZE_M",
                       " under --moe-backend triton; only the batched MoE kernel does without it");
        return;
    }
    /* The launcher fills in the N and K tiles. Per-channel int8 shares its file name with grouped
     * int8, and needs no SPLIT_K. */
    launch_require(check, entry, "GROUP_SIZE_M", "");
    bool int4 = text_equal(name->dtype, "int4_w4a16");
    if (json_object_get(entry, "SPLIT_K"))
        return;
    if (int4)
        check->file->foreign_sign = "no SPLIT_K";
    LAUNCH_REPORT(check, int4 ? SEVERITY_ERROR : SEVERITY_WARNING, "missing-key",
                  "\"SPLIT_K\": 1 is missing, so the launch fails%s",
                  int4 ? "" : " if the weights have groups");
}

static void check_k_tile(struct entry_check *check, const struct gemm_name *name) {
    int64_t tile = json_get_int(check->clean, "BLOCK_SIZE_K", 0);
    if (!tile || !check->usable)
        return;
    if (text_equal(name->dtype, "int4_w4a16") && name->sizes[1] % tile)
        LAUNCH_REPORT(check, SEVERITY_WARNING, "ragged-k-tile",
                      "BLOCK_SIZE_K %" PRId64 " does not divide N, so the int4 kernel reads past "
                      "the weights",
                      tile);
    int64_t limit = name->block_n < name->block_k ? name->block_n : name->block_k;
    if (limit && tile > limit && !name->spaced_block) {
        LAUNCH_REPORT(check, SEVERITY_WARNING, "clamped-tile",
                      "vLLM lowers BLOCK_SIZE_K %" PRId64 " to %" PRId64, tile, limit);
        json_object_set_new(check->clean, "BLOCK_SIZE_K", json_integer(limit));
    }
    launch_check_k_tile(check, name->block_k, "SGLang's kernel");
}

static void check_shared_memory(struct entry_check *check, const struct gemm_name *name) {
    const char *dtype = name->dtype;
    bool w8a8 = text_equal(dtype, "fp8_w8a8") || name->block_n;
    int input_bytes = text_equal(dtype, "float32") ? 4 : w8a8 ? 1 : 2;
    if (is_live(dtype))
        launch_check_shared_memory(check, LAUNCH_GEMM_TILES, input_bytes,
                                   strstr(dtype, "_w") ? 1 : input_bytes);
}

static json_t *read_entry(struct config_file *file, int64_t batch, const json_t *entry) {
    struct moe_name parts;
    parse(&file->name, &parts);
    /* Such an entry hands its batch sizes back to the main file. */
    bool hands_back = parts.down && json_object_size(entry) == 1 &&
                      json_is_false(json_object_get(entry, "USE_TMA"));
    if (hands_back || *parts.gemm.backend)
        return NULL;
    struct entry_check check = launch_begin(file, batch);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)entry, key, value) {
        if (text_equal(key, "USE_TMA") && !is_grouped(&parts.gemm))
            LAUNCH_REPORT(&check, SEVERITY_WARNING, "new-key",
                          "vLLM 0.35 takes USE_TMA, and older versions fail on it");
        else if (!text_equal(key, "SPLIT_K"))
            launch_check_setting(&check, key, value);
    }
    check_required(&check, &parts.gemm, entry);
    check_k_tile(&check, &parts.gemm);
    check_shared_memory(&check, &parts.gemm);
    return launch_end(&check);
}

static void check_other_key(struct config_file *file, const char *key) {
    if (!text_equal(key, "triton_version"))
        config_file_report(file, SEVERITY_ERROR, "metadata-key", -1,
                           "vLLM fails on the key \"%.60s\": a MoE file takes only batch sizes and "
                           "triton_version",
                           key);
}

static void read_file(struct config_file *file, json_t *content) {
    flat_read(file, content, &(struct flat_reader){read_entry, check_other_key, true});
}

static char *render(const struct file_entry *entries, size_t count, const json_t *notes) {
    const char *quant = count ? json_get_string(entries[0].problem, "quant", "") : "";
    if (notes || !text_is_choice(quant, "w4a16|w8a16"))
        return flat_render(entries, count, notes);
    /* The launcher of grouped int4 and int8 experts is the only one that does not supply it. */
    json_t *needed = json_pack("{s{si}}", "entry_keys", "SPLIT_K", 1);
    char *content = flat_render(entries, count, needed);
    json_decref(needed);
    return content;
}

const struct layout layout_moe = {
    .id = "vllm-moe",
    .kernel = "vllm-moe",
    .kind = "moe",
    .layers = "experts",
    .switches = "--moe-backend|--quantization",
    .pattern = "E=*.json",
    .fields = (const char *const[]){"E", "N", "quant", "block_n", "block_k", NULL},
    .in_config_folder = true,
    .package_folder = "model_executor/layers/fused_moe/configs",
    .spell_device = spell_device,
    .file_name = file_name,
    .parse_name = parse_name,
    .name_problem = name_problem,
    .keys = flat_keys,
    .lint_name = lint_name,
    .read = read_file,
    .render = render,
};
