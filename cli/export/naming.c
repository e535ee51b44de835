#include "cli/export/naming.h"

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "engine/vllm/name.h"

#include <stdlib.h>

static const char EVERY_NAME[] = "all";

bool naming_is_for_vllm(const char *name) {
    return !text_starts_with(name, "kernel=");
}

bool naming_is_dense(const char *name) {
    return text_starts_with(name, "N=");
}

bool naming_check(const struct options *options, struct error *error) {
    for (size_t i = 0; i < options_count(options, "device-name"); i++) {
        char *spelt = vllm_device_name(options_at(options, "device-name", i), false, error);
        if (!spelt)
            return error_prefix(error, "--device-name");
        free(spelt);
    }
    return true;
}

static void add_given(json_t *names, const struct options *options, const char *model) {
    for (size_t i = 0; i < options_count(options, "device-name"); i++) {
        const char *name = options_at(options, "device-name", i);
        if (text_equal(name, EVERY_NAME)) {
            json_t *aliases = vllm_device_aliases(model);
            if (json_array_size(aliases) > 1)
                json_array_extend(names, aliases);
            json_decref(aliases);
            continue;
        }
        if (!vllm_device_same(name, model, true))
            log_warning("the configs are for \"%s\", which \"%s\" is not known to be a name of",
                        model, name);
        json_array_append_new(names, json_text(name));
    }
}

/* Drivers may have named the card differently from one campaign to the next, and a server finds
 * only one spelling. So every file gets each name that any has. */
static void add_stored(json_t *names, const json_t *files) {
    json_t *seen = json_object(), *file;
    size_t i;
    json_array_foreach (files, i, file) {
        struct vllm_name name;
        struct error ignored;
        if (!vllm_name_parse(json_get_string(file, "name", ""), &name, &ignored) ||
            name.kind == VLLM_FILE_TUNEFLEET || json_object_get(seen, name.device))
            continue;
        json_object_set_new(seen, name.device, json_true());
        json_t *aliases = vllm_device_aliases(name.device);
        if (json_array_size(aliases) > 1)
            json_array_append_new(names, json_string(name.device));
        json_decref(aliases);
    }
    json_decref(seen);
}

static bool has_name(const json_t *files, size_t first, const char *name) {
    for (size_t i = first; i < json_array_size(files); i++)
        if (text_equal(json_get_string(json_array_get(files, i), "name", NULL), name))
            return true;
    return false;
}

static bool add_named(json_t *named, json_t *file, const json_t *devices, struct error *error) {
    static const char *const rules[] = {[VLLM_FILE_DENSE] = "vllm-dense",
                                        [VLLM_FILE_MOE] = "vllm-moe",
                                        [VLLM_FILE_TUNEFLEET] = "tunefleet"};
    /* Also proves that a name from a coordinator stays inside its folder. */
    struct vllm_name stored;
    if (!vllm_name_parse(json_get_string(file, "name", ""), &stored, error))
        return error_prefix(error, "a file of the release");
    if (json_array_size(devices) == 0)
        return json_array_append_new(named, json_copy(file)) == 0;
    size_t first = json_array_size(named);
    for (size_t i = 0; i < json_array_size(devices); i++) {
        char *name = vllm_file_name(rules[stored.kind], json_get_string(file, "kernel", ""),
                                    json_object_get(file, "problem"),
                                    json_string_value(json_array_get(devices, i)), error);
        if (!name)
            return false;
        if (!has_name(named, first, name)) {
            json_t *copy = json_copy(file);
            json_object_set_new(copy, "name", json_string(name));
            json_array_append_new(named, copy);
        }
        free(name);
    }
    return true;
}

json_t *naming_apply(const struct selection *selection, const struct options *options,
                     struct error *error) {
    const char *model = json_get_string(selection->view, "device_model", "");
    json_t *devices = json_array(), *named = json_array(), *item;
    size_t i;
    if (json_array_size(selection->files))
        add_given(devices, options, model);
    json_array_foreach (json_object_get(selection->targets, "device_names"), i, item)
        if (!options_given(options, "device-name") &&
            vllm_device_same(json_string_value(item), model, false))
            json_array_append(devices, item);
    if (json_array_size(devices) == 0)
        add_stored(devices, selection->files);
    bool ok = true;
    json_array_foreach (selection->files, i, item)
        ok = ok && add_named(named, item, devices, error);
    json_decref(devices);
    if (ok)
        return named;
    json_decref(named);
    return NULL;
}
