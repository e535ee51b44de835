/* Entries that cannot launch, give wrong numbers, or do not run as written. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "engine/vllm/lint.h"

#include <inttypes.h>

enum value_rule {
    VALUE_TILE,
    VALUE_POWER_OF_TWO,
    VALUE_POSITIVE,
    VALUE_COUNT,
    VALUE_GRF_MODE,
};

static const struct setting {
    const char *key;
    enum value_rule rule;
    const char *backend; /* the only one that takes it */
} settings[] = {
    {"BLOCK_SIZE_M", VALUE_TILE},
    {"BLOCK_SIZE_N", VALUE_TILE},
    {"BLOCK_SIZE_K", VALUE_TILE},
    {"GROUP_SIZE_M", VALUE_POSITIVE},
    {"num_warps", VALUE_POWER_OF_TWO},
    {"num_stages", VALUE_COUNT},
    {"num_ctas", VALUE_POSITIVE},
    {"maxnreg", VALUE_POSITIVE, "cuda"},
    {"grf_mode", VALUE_GRF_MODE, "xpu"},
    {"waves_per_eu", VALUE_COUNT, "rocm"},
    {"matrix_instr_nonkdim", VALUE_COUNT, "rocm"},
    {"kpack", VALUE_POSITIVE, "rocm"},
};

struct entry_check {
    struct vllm_config *config;
    int64_t batch;
    json_t *clean;
    bool moe;
    bool grouped; /* served by the int4 and int8 weight-only kernel */
    bool usable;
};

#define REJECT(check, code, ...)                                                                   \
    ((check)->usable = false,                                                                      \
     lint_report((check)->config, LINT_ERROR, code, (check)->batch, __VA_ARGS__))

static void check_grf_mode(struct entry_check *check, const json_t *value) {
    static const char *const modes[] = {"default", "128", "256", "512", "auto", "small", "large"};
    for (size_t i = 0; i < ARRAY_LENGTH(modes); i++) {
        if (text_equal(json_string_value(value), modes[i])) {
            json_object_set_new(check->clean, "grf_mode", json_string(modes[i]));
            return;
        }
    }
    REJECT(check, "value", "grf_mode must be a string such as \"default\", \"128\" or \"256\"");
}

static void check_number(struct entry_check *check, const struct setting *setting,
                         const json_t *value) {
    int64_t number, least = setting->rule == VALUE_COUNT ? 0 : 1;
    if (!json_to_int(value, &number) || number < least || number > MAX_DIMENSION) {
        REJECT(check, "value", "%s must be an integer from %" PRId64 " to %d", setting->key, least,
               MAX_DIMENSION);
        return;
    }
    if (!json_is_integer(value))
        lint_report(check->config, LINT_ERROR, "value", check->batch,
                    "%s is written %s, and Triton needs a plain integer", setting->key,
                    json_is_string(value) ? "in quotes" : "as a fraction");
    bool needs_power = setting->rule == VALUE_TILE || setting->rule == VALUE_POWER_OF_TWO;
    if (needs_power && (number & (number - 1)))
        REJECT(check, "value", "%s is %" PRId64 ", and Triton needs a power of two", setting->key,
               number);
    else if (setting->rule == VALUE_TILE && number < 16)
        lint_report(check->config, LINT_WARNING, "small-tile", check->batch,
                    "%s is %" PRId64 ", and some Triton versions need at least 16", setting->key,
                    number);
    json_object_set_new(check->clean, setting->key, json_integer(number));
}

static void check_setting(struct entry_check *check, const char *key, const json_t *value) {
    if (check->moe && text_equal(key, "SPLIT_K"))
        return;
    if (check->moe && !check->grouped && text_equal(key, "USE_TMA")) {
        lint_report(check->config, LINT_WARNING, "new-key", check->batch,
                    "vLLM 0.35 takes USE_TMA, and older versions fail on it");
        return;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(settings); i++) {
        const struct setting *setting = &settings[i];
        if (!text_equal(key, setting->key))
            continue;
        const char *backend = vllm_device_backend(check->config->name.device);
        if (backend && setting->backend && !text_equal(backend, setting->backend))
            lint_report(check->config, LINT_ERROR, "unknown-key", check->batch,
                        "%s is an option of Triton on %s, and the launch fails on %s", key,
                        setting->backend, backend);
        else if (setting->rule == VALUE_GRF_MODE)
            check_grf_mode(check, value);
        else
            check_number(check, setting, value);
        return;
    }
    lint_report(check->config, LINT_ERROR, "unknown-key", check->batch,
                "\"%.60s\" is no launch setting, so the launch fails", key);
}

static void check_required(struct entry_check *check, const json_t *entry) {
    static const char *const required[] = {"BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K",
                                           "GROUP_SIZE_M"};
    for (size_t i = 0; i < ARRAY_LENGTH(required); i++) {
        bool launcher_fills = check->grouped && (i == 1 || i == 2);
        bool batched_ignores = check->moe && !check->grouped && i == 3;
        if (!launcher_fills && !json_object_get(entry, required[i]))
            REJECT(check, "missing-key", "%s is missing, so the launch fails%s", required[i],
                   batched_ignores ? " under --moe-backend triton; only the batched MoE kernel "
                                     "does without it"
                                   : "");
    }
    /* Per-channel int8 shares its file name with grouped int8, and needs no SPLIT_K. */
    bool int4 = text_equal(check->config->name.dtype, "int4_w4a16");
    if (check->grouped && !json_object_get(entry, "SPLIT_K"))
        lint_report(check->config, int4 ? LINT_ERROR : LINT_WARNING, "missing-key", check->batch,
                    "\"SPLIT_K\": 1 is missing, so the launch fails%s",
                    int4 ? "" : " if the weights have groups");
}

static void check_k_tile(struct entry_check *check) {
    const struct vllm_name *name = &check->config->name;
    int64_t tile = json_get_int(check->clean, "BLOCK_SIZE_K", 0);
    if (!tile || !check->usable)
        return;
    if (text_equal(name->dtype, "int4_w4a16") && name->n % tile)
        lint_report(check->config, LINT_WARNING, "ragged-k-tile", check->batch,
                    "BLOCK_SIZE_K %" PRId64 " does not divide N, so the int4 kernel reads past "
                    "the weights",
                    tile);
    if (!name->block_k)
        return;
    int64_t limit = name->block_n < name->block_k ? name->block_n : name->block_k;
    if (check->moe && tile > limit && !name->spaced_block) {
        lint_report(check->config, LINT_WARNING, "clamped-tile", check->batch,
                    "vLLM lowers BLOCK_SIZE_K %" PRId64 " to %" PRId64, tile, limit);
        json_object_set_new(check->clean, "BLOCK_SIZE_K", json_integer(limit));
        tile = limit;
    }
    if (name->block_k % tile && (check->moe || name->k > name->block_k))
        REJECT(check, "wrong-numbers",
               "BLOCK_SIZE_K %" PRId64 " does not divide the quantisation block of %" PRId64
               ", so %s gives wrong numbers",
               tile, name->block_k, check->moe ? "SGLang's kernel" : "the kernel");
}

json_t *lint_entry(struct vllm_config *config, int64_t batch, const json_t *entry) {
    const struct vllm_name *name = &config->name;
    /* Such an entry hands its batch sizes back to the main file. */
    if (name->down && json_object_size(entry) == 1 &&
        json_is_false(json_object_get(entry, "USE_TMA")))
        return NULL;
    struct entry_check check = {config, batch, json_object(), .usable = true};
    check.moe = name->kind == VLLM_FILE_MOE;
    check.grouped = check.moe && (text_equal(name->dtype, "int4_w4a16") ||
                                  text_equal(name->dtype, "int8_w8a16"));
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)entry, key, value)
        check_setting(&check, key, value);
    check_required(&check, entry);
    check_k_tile(&check);
    if (check.usable)
        return check.clean;
    json_decref(check.clean);
    return NULL;
}
