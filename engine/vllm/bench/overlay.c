/* An arm's private view of vLLM: the installed code, with config folders of its own. See
 * overlay_init.py for how Python comes to use it. */
#include "engine/manifest.h"
#include "engine/vllm/bench/state.h"
#include "engine/vllm/plugin.h"

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/resource.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern const struct resource vllm_bench_scripts[];

static bool write_file(const char *path, const char *content, struct error *error) {
    g_autofree char *folder = g_path_get_dirname(path);
    return folder_create(folder, 0755, error) &&
           file_write_atomic(path, content, strlen(content), 0644, error);
}

static bool make_link(const char *target, const char *path, struct error *error) {
    return symlink(target, path) == 0 || error_errno(error, ERROR_FAILED, "cannot make %s", path);
}

bool script_write(const char *name, const char *path, struct error *error) {
    const struct resource *script = vllm_bench_scripts;
    while (script->name && !text_equal(script->name, name))
        script++;
    assert(script->name);
    return write_file(path, script->bytes, error);
}

/* A new table from name to path of the config files that the folder would hold without us. */
static GHashTable *stock_files(const char *folder, bool *has_ours, struct error *error) {
    g_autoptr(GHashTable) ours = manifest_stock_files(folder, error);
    if (!ours)
        return NULL;
    *has_ours = g_hash_table_size(ours) > 0;
    GHashTable *files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        gpointer stock = path;
        g_hash_table_lookup_extended(ours, name, NULL, &stock);
        if (stock && text_ends_with(name, ".json") && layout_of_name(name))
            g_hash_table_insert(files, g_strdup(name), g_strdup(stock));
    }
    return files;
}

/* Sets `*content` to stock's file of this name in the folder, unless it is set or there is none. */
static bool read_stock(const char *folder, const char *name, char **content, struct error *error) {
    bool has_ours;
    g_autoptr(GHashTable) files = stock_files(folder, &has_ours, error);
    const char *path = files ? g_hash_table_lookup(files, name) : NULL;
    if (path && !*content)
        g_file_get_contents(path, content, NULL, NULL);
    return files;
}

bool overlay_take_files(struct bench *bench, const struct bench_file *files, size_t count,
                        struct error *error) {
    g_autofree char *users = vllm_variable_folder();
    for (const struct bench_file *file = files; file < files + count; file++) {
        const struct layout *layout = file->layout;
        g_autofree char *content = NULL;
        g_autofree char *shipped =
            g_build_filename(bench->request->vllm->package, layout->package_folder, NULL);
        if ((users && layout->in_config_folder &&
             !read_stock(users, file->name, &content, error)) ||
            (layout->package_folder && !read_stock(shipped, file->name, &content, error)))
            return false;
        if (text_equal(content, file->content))
            log_warning("%s counts as stock: vLLM has the same bytes, and not from `export`",
                        file->name);
        else
            g_array_append_val(bench->files, *file);
    }
    return true;
}

static bool link_files(GHashTable *files, const char *folder, struct error *error) {
    GHashTableIter iterator;
    gpointer name, target;
    bool ok = folder_create(folder, 0755, error);
    g_hash_table_iter_init(&iterator, files);
    while (ok && g_hash_table_iter_next(&iterator, &name, &target)) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        ok = make_link(target, path, error);
    }
    return ok;
}

/* Copies the modules beside a "configs" folder that look for files by their own path. */
static bool copy_loaders(const char *package, const char *overlay, const char *config_folder,
                         struct error *error) {
    g_autofree char *beside = g_strdup(config_folder);
    char *configs = strstr(beside, "/configs");
    assert(configs);
    *configs = '\0';
    g_autofree char *source = g_build_filename(package, beside, NULL);
    g_autoptr(GDir) listing = g_dir_open(source, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(source, name, NULL), *code = NULL;
        g_autofree char *copy = g_build_filename(overlay, beside, name, NULL);
        if (text_ends_with(name, ".py") && g_file_get_contents(path, &code, NULL, NULL) &&
            strstr(code, "__file__") && !write_file(copy, code, error))
            return false;
    }
    return true;
}

static bool fill_package(const struct bench *bench, const char *overlay, struct error *error) {
    const char *package = bench->request->vllm->package;
    for (const struct layout *const *layout = layouts; *layout; layout++) {
        const char *folder = (*layout)->package_folder;
        g_autofree char *source = g_build_filename(package, folder, NULL);
        g_autofree char *private = g_build_filename(overlay, folder, NULL);
        if (!folder || folder_exists(private))
            continue;
        bool has_ours;
        g_autoptr(GHashTable) files = stock_files(source, &has_ours, error);
        if (!files || !link_files(files, private, error) ||
            !copy_loaders(package, overlay, folder, error))
            return false;
    }
    return true;
}

static bool needs_variable(const struct layout *layout) {
    return layout->in_config_folder && !layout->package_folder;
}

/* Merely setting the variable changes which configs MoE LoRA takes. So an arm has it only if the
 * user set it for more than our files, or if it gets a file that is read from nowhere else. */
static bool fill_variable_folder(const struct bench *bench, const struct server *server,
                                 const char *private, bool *used, struct error *error) {
    g_autofree char *users = vllm_variable_folder();
    *used = false;
    if (users) {
        bool has_ours;
        g_autoptr(GHashTable) files = stock_files(users, &has_ours, error);
        if (!files || !link_files(files, private, error))
            return false;
        *used = g_hash_table_size(files) || !has_ours;
    }
    for (guint i = 0; server->tuned && i < bench->files->len; i++)
        *used = *used || needs_variable(g_array_index(bench->files, struct bench_file, i).layout);
    return true;
}

bool overlay_build(const struct bench *bench, struct server *server, struct error *error) {
    g_autofree char *package = xasprintf("%s/overlay/vllm", server->folder);
    g_autofree char *entry = xasprintf("%s/__init__.py", package);
    g_autofree char *installed = xasprintf("%s/overlay/installed", server->folder);
    g_autofree char *tuned = xasprintf("%s/tuned", server->folder);
    g_autofree char *site = xasprintf("%s/overlay", server->folder);
    bool with_variable;
    if (!script_write("overlay_init.py", entry, error) ||
        !make_link(bench->request->vllm->package, installed, error) ||
        !fill_package(bench, package, error) || (server->plugin && !plugin_write(site, error)) ||
        !fill_variable_folder(bench, server, tuned, &with_variable, error))
        return false;
    for (guint i = 0; server->tuned && i < bench->files->len; i++) {
        const struct bench_file *file = &g_array_index(bench->files, struct bench_file, i);
        if (file->layout->in_plugin && !server->plugin)
            continue;
        g_autofree char *path =
            file->layout->in_plugin ? g_build_filename(site, PLUGIN_PACKAGE, file->name, NULL)
            : with_variable && file->layout->in_config_folder
                ? g_build_filename(tuned, file->name, NULL)
                : g_build_filename(package, file->layout->package_folder, file->name, NULL);
        /* It may be a link to the installation's file, which must not be written through. */
        unlink(path);
        if (!write_file(path, file->content, error))
            return false;
    }
    const char *inherited = getenv("PYTHONPATH");
    bool more = inherited && *inherited;
    words_add(server->variables, "PYTHONPATH=%s%s%s", site, more ? ":" : "", more ? inherited : "");
    /* An installed plugin is no part of stock, and the overlay's hides it. */
    words_add(server->variables, PLUGIN_VARIABLE "%s", server->plugin ? "" : "=off");
    /* A checkout of vLLM in the working folder would otherwise come first. */
    words_add(server->variables, "PYTHONSAFEPATH=1");
    words_add(server->variables, VLLM_FOLDER_VARIABLE "%s%s", with_variable ? "=" : "",
              with_variable ? tuned : "");
    return true;
}
