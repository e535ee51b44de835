#include "cli/export/container.h"

#include "cli/export/folder.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "engine/vllm/plugin.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_SCRIPT_BYTES = 1 << 20
};

bool container_check(const char *image, struct error *error) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@";
    return (!image[strspn(image, allowed)] && *image != '-') ||
           error_set(error, ERROR_INPUT,
                     "--container takes an image's name, such as vllm/vllm-openai:latest");
}

/* Frees `content`. */
static bool put(const char *folder, const char *name, char *content, int mode,
                struct error *error) {
    char *path = xasprintf("%s/%s", folder, name), *copy = NULL;
    struct text old = {0};
    bool ok = !file_exists(path) ||
              (file_read(path, MAX_SCRIPT_BYTES, &old, error) &&
               (strstr(old.data, CONTAINER_MARK) || (copy = folder_keep_copy(path, &old, error))));
    ok = ok && file_write_atomic(path, content, strlen(content), mode, error);
    if (copy)
        log_warning("the %s that was there is now %s", name, copy);
    text_free(&old);
    free(copy);
    free(path);
    free(content);
    return ok;
}

bool container_write(const char *folder, const char *image, struct error *error) {
    return put(folder, CONTAINER_FILE, vllm_container_layer(image, plugin_present(folder)), 0644,
               error) &&
           put(folder, CONTAINER_MOUNTS, vllm_container_mounts(image), 0755, error);
}
