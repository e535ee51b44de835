#include "coordinator/release/devices.h"

#include "common/base/card.h"
#include "common/base/text.h"

#include <string.h>

/* Its model, then the names that drivers have reported, then NULL. */
static const char *name_at(const struct known_device *device, size_t index) {
    return index ? json_string_value(json_array_get(device->names, index - 1)) : device->model;
}

static const struct known_device *find_named(const struct known_devices *devices,
                                             const char *name) {
    for (size_t i = 0; i < devices->count; i++)
        if (text_equal(devices->items[i].model, name))
            return &devices->items[i];
    for (size_t i = 0; i < devices->count; i++)
        for (size_t j = 0; name_at(&devices->items[i], j); j++)
            if (card_same(name_at(&devices->items[i], j), name))
                return &devices->items[i];
    return NULL;
}

const struct known_device *devices_spelt(const struct known_devices *devices, const char *name,
                                         const struct layout *layout) {
    const struct known_device *found = find_named(devices, name);
    for (size_t i = 0; !found && i < devices->count; i++)
        for (size_t j = 0; name_at(&devices->items[i], j); j++)
            if (layout_same_device(layout, name_at(&devices->items[i], j), name))
                found = &devices->items[i];
    return found;
}

const struct known_device *devices_choose(const struct known_devices *devices, const char *wanted,
                                          struct error *error) {
    const struct known_device *chosen = wanted ? devices_spelt(devices, wanted, NULL) : NULL;
    if (chosen)
        return chosen;
    struct text all = {0}, matching = {0};
    size_t matches = 0;
    for (size_t i = 0; i < devices->count; i++) {
        const char *model = devices->items[i].model;
        text_printf(&all, "%s\"%s\"", i ? ", " : "", model);
        if (!wanted || card_matches(model, wanted)) {
            text_printf(&matching, "%s\"%s\"", matches++ ? ", " : "", model);
            chosen = &devices->items[i];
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

/* Importing all of vLLM's files must not make every command need --device. */
static void keep_candidates(struct known_devices *devices, bool prefer_tuned) {
    bool only_tuned = false;
    for (size_t i = 0; prefer_tuned && i < devices->count; i++)
        only_tuned |= devices->items[i].release && devices->items[i].tuned;
    size_t kept = 0;
    for (size_t i = 0; i < devices->count; i++)
        if (devices->items[i].release && (devices->items[i].tuned || !only_tuned))
            devices->items[kept++] = devices->items[i];
    devices->count = kept;
}

bool devices_release(struct db *db, const char *wanted, const char *channel, int64_t *release,
                     struct error *error) {
    struct arena arena = {0};
    struct known_devices devices = {0};
    bool ok = db_devices(db, channel, &arena, &devices, error);
    const struct known_device *chosen = wanted ? find_named(&devices, wanted) : NULL;
    if (!chosen) {
        keep_candidates(&devices, !wanted);
        ok = ok && (!devices.count || (chosen = devices_choose(&devices, wanted, error)));
    }
    *release = chosen ? chosen->release : 0;
    arena_clear(&arena);
    return ok;
}
