#include "coordinator/release/devices.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "engine/vllm/device.h"

#include <string.h>

static const char *find_name(const json_t *devices, const char *name, bool moe) {
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        const json_t *names = json_object_get(device, "names");
        const char *model = json_get_string(device, "device_model", "");
        bool same = vllm_device_same(model, name, moe);
        for (size_t j = 0; j < json_array_size(names); j++)
            same = same || vllm_device_same(json_string_value(json_array_get(names, j)), name, moe);
        if (same)
            return model;
    }
    return NULL;
}

const char *devices_named(const json_t *devices, const char *name, bool moe) {
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const char *model = json_get_string(json_array_get(devices, i), "device_model", "");
        if (text_equal(model, name))
            return model;
    }
    const char *model = find_name(devices, name, false);
    return model || !moe ? model : find_name(devices, name, true);
}

bool devices_match(const char *device_model, const char *wanted) {
    return vllm_device_same(device_model, wanted, false) ||
           strcasestr(vllm_device_model(device_model), wanted) || strcasestr(device_model, wanted);
}

const char *devices_choose(const json_t *devices, const char *wanted, struct error *error) {
    const char *chosen = wanted ? devices_named(devices, wanted, true) : NULL;
    if (chosen)
        return chosen;
    struct text all = {0}, matching = {0};
    size_t matches = 0;
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const char *model = json_get_string(json_array_get(devices, i), "device_model", "");
        text_printf(&all, "%s\"%s\"", i ? ", " : "", model);
        if (!wanted || devices_match(model, wanted)) {
            text_printf(&matching, "%s\"%s\"", matches++ ? ", " : "", model);
            chosen = model;
        }
    }
    if (matches > 1)
        error_set(error, ERROR_INPUT, "choose a device model with --device: %s", matching.data);
    else if (matches == 0)
        error_set(error, ERROR_INPUT, "nothing is stored for the device \"%.128s\"; there is %s",
                  wanted ? wanted : "", all.data ? all.data : "no device yet");
    text_free(&all);
    text_free(&matching);
    return matches == 1 ? chosen : NULL;
}
