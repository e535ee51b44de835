/* Finds the config files below a folder. */
#include "common/base/files.h"
#include "common/base/memory.h"
#include "engine/config_file.h"
#include "engine/manifest.h"
#include "engine/vllm/foreign.h"

#include <dirent.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A folder may hold other JSON files, such as an export's manifest or a model's config.json. A
 * misspelt config file must still be found, so the test is looser than `layout_parse_name`. */
static bool looks_like_config(const char *name) {
    return layout_of_name(name) || foreign_name_owner(name);
}

static bool list_folder(const char *folder, GPtrArray *paths, struct error *error) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    bool ok = count >= 0 || error_errno(error, ERROR_INPUT, "cannot read %s", folder);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = xasprintf("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
        struct stat status;
        if (ok && *name != '.' && lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
            ok = list_folder(path, paths, error);
        else if (looks_like_config(name) && file_exists(path))
            g_ptr_array_add(paths, g_strdup(path));
        free(path);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

static bool list_path(const char *path, GPtrArray *paths, struct error *error) {
    /* A pattern for all of an export's JSON files names it too. */
    if (text_ends_with(path, MANIFEST_NAME) && file_exists(path))
        return true;
    if (!folder_exists(path)) {
        g_ptr_array_add(paths, g_strdup(path));
        return true;
    }
    return list_folder(path, paths, error) &&
           (paths->len ||
            error_set(error, ERROR_INPUT, "%s holds no config file: their names have " LAYOUT_NAMES,
                      path));
}

char **config_file_list(const char *path, struct error *error) {
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    bool ok = list_path(path, paths, error);
    g_ptr_array_add(paths, NULL);
    return (char **)g_ptr_array_free(paths, !ok);
}
