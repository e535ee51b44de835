#include "engine/vllm/container.h"

#include "common/base/text.h"
#include "engine/vllm/install.h"
#include "engine/vllm/plugin.h"

#define INSIDE "/opt/tunefleet/configs"
/* Isolated (-I), since an image's working folder may hold a copy of vLLM that is not served. */
#define FIND_VLLM                                                                                  \
    "-I -c 'import importlib.util as u; "                                                          \
    "print(u.find_spec(\"vllm\").submodule_search_locations[0])'"
#define STAGED "/opt/tunefleet/plugin"
#define FIND_SITE "-I -c 'import sysconfig; print(sysconfig.get_path(\"purelib\"))'"
#define WHY_COPIED "# Some loaders ignore the variable, and look only in the package.\n"

static bool is_package_only(const struct layout *layout) {
    return layout->package_folder && !layout->in_config_folder;
}

char *vllm_container_layer(const char *image, bool with_plugin) {
    struct text layer = {0};
    text_printf(&layer,
                CONTAINER_MARK " It adds this folder's configs to a vLLM image.\n"
                               "ARG BASE=%s\n"
                               "FROM ${BASE}\n"
                               "COPY *.json " INSIDE "/\n"
                               "ENV " VLLM_FOLDER_VARIABLE "=" INSIDE "\n" WHY_COPIED
                               "RUN set -e; vllm=$(python3 " FIND_VLLM ")",
                image);
    for (const struct layout *const *layout = layouts; *layout; layout++)
        if (is_package_only(*layout))
            text_printf(&layer,
                        "; \\\n"
                        "    for file in \"$" VLLM_FOLDER_VARIABLE "\"/%s; do \\\n"
                        "        [ ! -e \"$file\" ] || cp --backup \"$file\" \"$vllm/%s/\"; \\\n"
                        "    done",
                        (*layout)->pattern, (*layout)->package_folder);
    text_printf(&layer, "\n");
    if (with_plugin)
        text_printf(&layer,
                    "COPY " PLUGIN_PACKAGE " " STAGED "/" PLUGIN_PACKAGE "\n"
                    "COPY " PLUGIN_METADATA " " STAGED "/" PLUGIN_METADATA "\n"
                    "RUN set -e; site=$(python3 " FIND_SITE "); \\\n"
                    "    rm -rf \"$site/" PLUGIN_PACKAGE "\"; cp -r " STAGED "/. \"$site/\"\n");
    return text_take(&layer);
}

char *vllm_container_mounts(const char *image) {
    struct text script = {0};
    text_printf(&script,
                "#!/bin/sh\n" CONTAINER_MARK
                " It is `docker run` with this folder's configs mounted:\n"
                "#     " CONTAINER_MOUNTS " [FLAGS OF RUN] IMAGE [ARGUMENTS]\n"
                "# ENGINE names another engine, such as podman. BASE is the image that is asked "
                "where vLLM is.\n"
                "set -e\n"
                "engine=${ENGINE:-docker}\n"
                "here=$(cd \"$(dirname \"$0\")\" && pwd)\n"
                "vllm=$(\"$engine\" run --rm --entrypoint python3 \"${BASE:-%s}\" \\\n"
                "    " FIND_VLLM ")\n" WHY_COPIED,
                image);
    for (const struct layout *const *layout = layouts; *layout; layout++)
        if (is_package_only(*layout))
            text_printf(&script,
                        "for file in \"$here\"/%s; do\n"
                        "    [ ! -e \"$file\" ] ||\n"
                        "        set -- --volume \"$file:$vllm/%s/${file##*/}:ro\" \"$@\"\n"
                        "done\n",
                        (*layout)->pattern, (*layout)->package_folder);
    text_printf(&script,
                "if [ -d \"$here/" PLUGIN_METADATA "\" ]; then\n"
                "    site=$(\"$engine\" run --rm --entrypoint python3 \"${BASE:-%s}\" \\\n"
                "        " FIND_SITE ")\n"
                "    for folder in " PLUGIN_PACKAGE " " PLUGIN_METADATA "; do\n"
                "        set -- --volume \"$here/$folder:$site/$folder:ro\" \"$@\"\n"
                "    done\n"
                "fi\n",
                image);
    text_printf(&script, "exec \"$engine\" run --volume \"$here:" INSIDE ":ro\" \\\n"
                         "    --env " VLLM_FOLDER_VARIABLE "=" INSIDE " \"$@\"\n");
    return text_take(&script);
}
