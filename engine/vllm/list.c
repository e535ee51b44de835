/* Finds the config files below a folder. */
#include "common/base/files.h"
#include "common/base/memory.h"
#include "engine/vllm/config.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A folder may hold other JSON files, such as an export's manifest or a model's config.json. A
 * misspelt config file must still be found, so the test is looser than `vllm_name_parse`. */
static bool looks_like_config(const char *name) {
    return text_ends_with(name, ".json") &&
           (text_starts_with(name, "N=") || text_starts_with(name, "E=") ||
            text_starts_with(name, "kernel="));
}

static bool list_folder(const char *folder, json_t *paths, struct error *error) {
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
            json_array_append_new(paths, json_string_nocheck(path));
        free(path);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

bool vllm_config_list(const char *path, json_t *paths, struct error *error) {
    size_t before = json_array_size(paths);
    /* A pattern for all of an export's JSON files names it too. */
    if (text_ends_with(path, MANIFEST_NAME) && file_exists(path))
        return true;
    if (!folder_exists(path))
        return json_array_append_new(paths, json_string_nocheck(path)) == 0;
    return list_folder(path, paths, error) &&
           (json_array_size(paths) > before ||
            error_set(error, ERROR_INPUT,
                      "%s holds no config file: their names start with N=, E= or kernel=", path));
}
