#include "cli/export/naming.h"

#include "cli/export/companions.h"
#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>

static const char EVERY_NAME[] = "all";

bool naming_has_layout(const struct named_files *named, const struct layout *layout) {
    for (size_t i = 0; i < named->count; i++)
        if (named->items[i].layout == layout)
            return true;
    return false;
}

bool naming_check(const struct options *options, struct error *error) {
    for (size_t i = 0; i < options_count(options, "device-name"); i++) {
        g_autofree char *word = card_word(options_at(options, "device-name", i));
        if (!card_check_name(word, error))
            return error_prefix(error, "--device-name");
    }
    return true;
}

static void add_device(GPtrArray *devices, const char *name) {
    if (!g_ptr_array_find_with_equal_func(devices, name, g_str_equal, NULL))
        g_ptr_array_add(devices, (char *)name);
}

static void add_given(GPtrArray *devices, const struct options *options, const char *model) {
    for (size_t i = 0; i < options_count(options, "device-name"); i++) {
        const char *name = options_at(options, "device-name", i);
        if (text_equal(name, EVERY_NAME)) {
            for (const char *const *alias = card_aliases(model); alias && *alias; alias++)
                add_device(devices, *alias);
            continue;
        }
        if (!layout_same_device(NULL, name, model))
            log_warning("the configs are for \"%s\", which \"%s\" is not known to be a name of",
                        model, name);
        add_device(devices, name);
    }
}

/* Drivers may have named the card differently from one campaign to the next, and a server finds
 * only one spelling. So every file gets each name that any has. */
static void add_stored(GPtrArray *devices, const struct selection *selection) {
    for (size_t i = 0; i < selection->shape_count; i++) {
        const struct release_file *file = selection->shapes[i]->file;
        if (layout_is_served(layout_find(file->layout)) && card_aliases(file->device_name))
            add_device(devices, file->device_name);
    }
}

static bool has_name(const struct named_files *named, size_t first, const char *name) {
    for (size_t i = first; i < named->count; i++)
        if (text_equal(named->items[i].name, name))
            return true;
    return false;
}

static bool add_named(struct named_files *named, struct named_file each, const GPtrArray *devices,
                      struct error *error) {
    const struct release_shape *shape = each.file->shapes[0];
    size_t first = named->count;
    /* The plugin goes by the card that a table names inside. */
    size_t count = each.layout->in_plugin ? 0 : devices->len;
    for (size_t i = 0; i < MAX(count, 1); i++) {
        each.name = count ? layout_file_name(each.layout, shape->kernel, shape->problem,
                                             devices->pdata[i], error)
                          : xstrdup(each.file->name);
        if (!each.name)
            return false;
        if (has_name(named, first, each.name))
            free(each.name);
        else
            *ARRAY_APPEND(named->items, named->count) = each;
    }
    return true;
}

bool naming_apply(const struct selection *selection, const struct options *options,
                  struct named_files *named, struct error *error) {
    if (selection->shape_count == 0)
        return true;
    const char *model = selection->release->heading.device_model;
    g_autoptr(GPtrArray) devices = g_ptr_array_new();
    add_given(devices, options, model);
    size_t i;
    json_t *logged;
    json_array_foreach (json_object_get(selection->targets, "device_names"), i, logged)
        if (!options_given(options, "device-name") && card_same(json_string_value(logged), model))
            add_device(devices, json_string_value(logged));
    if (devices->len == 0)
        add_stored(devices, selection);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (i = 0; i < selection->shape_count; i++) {
        struct release_file *file = selection->shapes[i]->file;
        struct named_file each = {file, layout_find(file->layout),
                                  .truncated = g_hash_table_contains(selection->truncated, file)};
        if (g_hash_table_add(seen, file) && !add_named(named, each, devices, error))
            return false;
    }
    companions_add(selection, options, named);
    return true;
}

void named_files_free(struct named_files *named) {
    for (size_t i = 0; i < named->count; i++)
        free(named->items[i].name);
    free(named->items);
}
