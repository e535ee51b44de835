#include "engine/vllm/launch.h"

#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"

#include <inttypes.h>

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

struct entry_check launch_begin(struct config_file *file, int64_t batch) {
    return (struct entry_check){file, batch, json_object(), .usable = true};
}

json_t *launch_end(struct entry_check *check) {
    if (check->usable)
        return check->clean;
    json_decref(check->clean);
    return NULL;
}

static void check_grf_mode(struct entry_check *check, const json_t *value) {
    static const char *const modes[] = {"default", "128", "256", "512", "auto", "small", "large"};
    for (size_t i = 0; i < ARRAY_LENGTH(modes); i++) {
        if (text_equal(json_string_value(value), modes[i])) {
            json_object_set_new(check->clean, "grf_mode", json_string(modes[i]));
            return;
        }
    }
    LAUNCH_REJECT(check, "value",
                  "grf_mode must be a string such as \"default\", \"128\" or \"256\"");
}

void launch_check_value(struct entry_check *check, const char *key, enum value_rule rule,
                        const json_t *value) {
    if (rule == VALUE_GRF_MODE) {
        check_grf_mode(check, value);
        return;
    }
    int64_t number, least = rule == VALUE_COUNT ? 0 : 1;
    if (!json_to_int(value, &number) || number < least || number > MAX_DIMENSION) {
        LAUNCH_REJECT(check, "value", "%s must be an integer from %" PRId64 " to %d", key, least,
                      MAX_DIMENSION);
        return;
    }
    if (!json_is_integer(value))
        LAUNCH_REPORT(check, SEVERITY_ERROR, "value",
                      "%s is written %s, and Triton needs a plain integer", key,
                      json_is_string(value) ? "in quotes" : "as a fraction");
    bool needs_power = rule == VALUE_TILE || rule == VALUE_POWER_OF_TWO;
    if (needs_power && (number & (number - 1)))
        LAUNCH_REJECT(check, "value", "%s is %" PRId64 ", and Triton needs a power of two", key,
                      number);
    else if (rule == VALUE_TILE && number < 16)
        LAUNCH_REPORT(check, SEVERITY_WARNING, "small-tile",
                      "%s is %" PRId64 ", and some Triton versions need at least 16", key, number);
    json_object_set_new(check->clean, key, json_integer(number));
}

void launch_check_setting(struct entry_check *check, const char *key, const json_t *value) {
    for (size_t i = 0; i < ARRAY_LENGTH(settings); i++) {
        const struct setting *setting = &settings[i];
        if (!text_equal(key, setting->key))
            continue;
        const char *backend = card_backend(check->file->name.device);
        if (backend && setting->backend && !text_equal(backend, setting->backend))
            LAUNCH_REPORT(check, SEVERITY_ERROR, "unknown-key",
                          "%s is an option of Triton on %s, and the launch fails on %s", key,
                          setting->backend, backend);
        else
            launch_check_value(check, key, setting->rule, value);
        return;
    }
    LAUNCH_REPORT(check, SEVERITY_ERROR, "unknown-key",
                  "\"%.60s\" is no launch setting, so the launch fails", key);
}

void launch_require(struct entry_check *check, const json_t *entry, const char *key,
                    const char *remark) {
    if (!json_object_get(entry, key))
        LAUNCH_REJECT(check, "missing-key", "%s is missing, so the launch fails%s", key, remark);
}

void launch_check_k_tile(struct entry_check *check, int64_t block_k, const char *kernel) {
    int64_t tile = json_get_int(check->clean, "BLOCK_SIZE_K", 0);
    if (check->usable && tile && block_k % tile)
        LAUNCH_REJECT(check, "wrong-numbers",
                      "BLOCK_SIZE_K %" PRId64 " does not divide the quantisation block of %" PRId64
                      ", so %s gives wrong numbers",
                      tile, block_k, kernel);
}

void launch_report_ignored(struct entry_check *check, const char *key) {
    LAUNCH_REPORT(check, SEVERITY_WARNING, "ignored-key",
                  "vLLM ignores \"%.60s\", so the entry does not run as written", key);
}

/* Triton keeps a pair of tiles in flight for each stage but one. Some kernels need more, so an
 * entry that passes may still not fit. */
void launch_check_shared_memory(struct entry_check *check, const char *const tiles[3],
                                int input_bytes, int weight_bytes) {
    const char *device = check->file->name.device;
    int64_t limit = card_shared_memory(device);
    int64_t stages = json_get_int(check->clean, "num_stages", 2);
    double m = (double)json_get_int(check->clean, tiles[0], 0);
    double n = (double)json_get_int(check->clean, tiles[1], 0);
    double k = (double)json_get_int(check->clean, tiles[2], 0);
    double needed = (double)(stages - 1) * k * (m * input_bytes + n * weight_bytes);
    if (check->usable && limit && needed > (double)limit)
        LAUNCH_REPORT(check, SEVERITY_WARNING, "shared-memory",
                      "the tiles need about %.0f bytes of shared memory, over the %" PRId64
                      " of this card, so the launch is likely to fail",
                      needed, limit);
}
