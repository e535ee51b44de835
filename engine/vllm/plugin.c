#include "engine/vllm/plugin.h"

#include "common/base/files.h"
#include "common/base/memory.h"
#include "common/base/paths.h"
#include "common/base/text.h"
#include "engine/layout.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_MODULE_BYTES = 1 << 20
};

static const char METADATA[] = "Metadata-Version: 2.1\nName: tunefleet-plugin\nVersion: 1\n";
static const char ENTRY_POINTS[] =
    "[vllm.general_plugins]\ntunefleet = " PLUGIN_PACKAGE ":register\n";

bool plugin_present(const char *site) {
    g_autofree char *path = site ? g_build_filename(site, PLUGIN_METADATA, NULL) : NULL;
    return path && folder_exists(path);
}

static bool put(const char *folder, const char *name, const char *text, struct error *error) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return file_write_atomic(path, text, strlen(text), 0644, error);
}

static bool copy_modules(const char *package, struct error *error) {
    g_autofree char *source = paths_data("plugin/" PLUGIN_PACKAGE);
    json_t *names = folder_list(source);
    bool ok = json_array_size(names) ||
              error_set(error, ERROR_FAILED, "the plugin's source is missing from %s", source);
    for (size_t i = 0; ok && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        g_autofree char *path = g_build_filename(source, name, NULL);
        struct text code = {0};
        ok = !text_ends_with(name, ".py") || (file_read(path, MAX_MODULE_BYTES, &code, error) &&
                                              put(package, name, code.data, error));
        text_free(&code);
    }
    json_decref(names);
    return ok;
}

/* The entry point comes last, so that no server finds half a plugin. */
bool plugin_write(const char *site, struct error *error) {
    g_autofree char *package = g_build_filename(site, PLUGIN_PACKAGE, NULL);
    g_autofree char *metadata = g_build_filename(site, PLUGIN_METADATA, NULL);
    return folder_create(package, 0755, error) && copy_modules(package, error) &&
           folder_create(metadata, 0755, error) && put(metadata, "METADATA", METADATA, error) &&
           put(metadata, "entry_points.txt", ENTRY_POINTS, error);
}

/* Copies of files that an export replaced stay, and so does their folder. */
static bool remove_plugin(const char *site, const char *package, const json_t *names,
                          struct error *error) {
    g_autofree char *metadata = g_build_filename(site, PLUGIN_METADATA, NULL);
    if (!folder_remove(metadata))
        return error_errno(error, ERROR_FAILED, "cannot remove %s", metadata);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        g_autofree char *path = g_build_filename(package, name, NULL);
        if (text_ends_with(name, ".py"))
            unlink(path);
    }
    g_autofree char *bytecode = g_build_filename(package, "__pycache__", NULL);
    folder_remove(bytecode);
    rmdir(package);
    return true;
}

bool plugin_follow_tables(const char *site, struct error *error) {
    g_autofree char *package = g_build_filename(site, PLUGIN_PACKAGE, NULL);
    json_t *names = folder_list(package);
    bool has_table = false;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const struct layout *layout = layout_of_name(json_string_value(json_array_get(names, i)));
        has_table |= layout && layout->in_plugin;
    }
    bool ok = has_table ? plugin_write(site, error) : remove_plugin(site, package, names, error);
    json_decref(names);
    return ok;
}
