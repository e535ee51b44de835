#include "cli/export/container.h"

#include "cli/export/folder.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "engine/vllm/config.h"
#include "engine/vllm/install.h"

#include <stdlib.h>
#include <string.h>

#define MARK "# Written by tunefleet export."
#define INSIDE "/opt/tunefleet/configs"
/* Isolated (-I), since an image's working folder may hold a copy of vLLM that is not the served
 * one.
 */
#define FIND_VLLM                                                                                  \
    "-I -c 'import importlib.util as u; "                                                          \
    "print(u.find_spec(\"vllm\").submodule_search_locations[0])'"

static const char LAYER[] = MARK
    " It adds this folder's configs to a vLLM image.\n"
    "ARG BASE=%s\n"
    "FROM ${BASE}\n"
    "COPY *.json " INSIDE "/\n"
    "ENV VLLM_TUNED_CONFIG_FOLDER=" INSIDE "\n"
    "# The dense loader ignores that variable, and looks only in the package.\n"
    "RUN set -e; vllm=$(python3 " FIND_VLLM "); \\\n"
    "    for file in \"$VLLM_TUNED_CONFIG_FOLDER\"/N=*.json; do \\\n"
    "        [ ! -e \"$file\" ] || cp --backup \"$file\" \"$vllm/" VLLM_DENSE_FOLDER "/\"; \\\n"
    "    done\n";

static const char MOUNTS[] =
    "#!/bin/sh\n" MARK " It is `docker run` with this folder's configs mounted:\n"
    "#     " CONTAINER_MOUNTS " [FLAGS OF RUN] IMAGE [ARGUMENTS]\n"
    "# ENGINE names another engine, such as podman. BASE is the image that is asked where vLLM "
    "is.\n"
    "set -e\n"
    "engine=${ENGINE:-docker}\n"
    "here=$(cd \"$(dirname \"$0\")\" && pwd)\n"
    "vllm=$(\"$engine\" run --rm --entrypoint python3 \"${BASE:-%s}\" \\\n"
    "    " FIND_VLLM ")\n"
    "# The dense loader ignores the variable, and looks only in the package.\n"
    "for file in \"$here\"/N=*.json; do\n"
    "    [ ! -e \"$file\" ] ||\n"
    "        set -- --volume \"$file:$vllm/" VLLM_DENSE_FOLDER "/${file##*/}:ro\" \"$@\"\n"
    "done\n"
    "exec \"$engine\" run --volume \"$here:" INSIDE ":ro\" \\\n"
    "    --env VLLM_TUNED_CONFIG_FOLDER=" INSIDE " \"$@\"\n";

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
              (file_read(path, VLLM_MAX_CONFIG_BYTES, &old, error) &&
               (strstr(old.data, MARK) || (copy = folder_keep_copy(path, &old, error))));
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
    return put(folder, CONTAINER_FILE, xasprintf(LAYER, image), 0644, error) &&
           put(folder, CONTAINER_MOUNTS, xasprintf(MOUNTS, image), 0755, error);
}
