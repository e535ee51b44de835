#include "engine/vllm/install.h"

#include "common/base/files.h"
#include "common/base/memory.h"
#include "common/base/process.h"

#include <glib.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

enum {
    PYTHON_SECONDS = 120,
    MAX_VERSION_FILE_BYTES = 1 << 20,
};

#define ANSWER_MARK "vllm-package="
#define METADATA_PATTERN "../vllm-[0-9]*.dist-info"

static const char site_script[] =
    "import sysconfig; print('" ANSWER_MARK "' + sysconfig.get_path('purelib'))";

/* The working folder is dropped from the path: a checkout there is not what a server imports. */
static const char find_script[] =
    "import sys\n"
    "sys.path[:] = [p for p in sys.path if p]\n"
    "import importlib.util\n"
    "spec = importlib.util.find_spec('vllm')\n"
    "for folder in (spec and spec.submodule_search_locations) or []:\n"
    "    print('\\n" ANSWER_MARK "' + folder)\n";

static bool is_package(const char *folder) {
    char *layers = xasprintf("%s/model_executor/layers", folder);
    bool found = folder_exists(layers);
    free(layers);
    return found;
}

/* The first match of `pattern` below `folder`, whose own name is no pattern. */
static char *first_match(const char *folder, const char *pattern) {
    struct text whole = {0};
    for (; *folder; folder++)
        text_printf(&whole, "%s%c", strchr("*?[\\", *folder) ? "\\" : "", *folder);
    text_printf(&whole, "/%s", pattern);
    glob_t matches = {0};
    char *match = glob(whole.data, 0, NULL, &matches) == 0 ? xstrdup(matches.gl_pathv[0]) : NULL;
    globfree(&matches);
    text_free(&whole);
    return match;
}

static char *package_below(const char *path) {
    static const char *const places[] = {".", "vllm", "lib/python3*/site-packages/vllm"};
    char *package = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(places) && !package; i++) {
        char *folder = first_match(path, places[i]);
        if (folder && is_package(folder))
            package = realpath(folder, NULL);
        free(folder);
    }
    return package;
}

static char *package_at(const char *path, struct error *error) {
    char *package = *path ? package_below(path) : NULL;
    if (package)
        return package;
    if (text_ends_with(path, ".whl"))
        error_set(error, ERROR_INPUT,
                  "--vllm %s is a packed wheel: unzip it and give the folder instead", path);
    else
        error_set(error, ERROR_INPUT,
                  "no vLLM found at %s (%s): give --vllm the vllm package, a checkout or an "
                  "unpacked wheel",
                  path, folder_exists(path) ? "it has no vllm/model_executor" : "no such folder");
    return NULL;
}

static char *package_of(const char *python, struct error *error) {
    const char *argv[] = {python, "-c", find_script, NULL};
    struct error cause = {0};
    char *output = NULL, *package = NULL, *position = NULL;
    if (process_run(&(struct process_options){.argv = argv}, PYTHON_SECONDS, &output, &cause)) {
        error_set(&cause, ERROR_INPUT, "%s has no vllm package", python);
        for (char *line = strtok_r(output, "\r\n", &position); line && !package;
             line = strtok_r(NULL, "\r\n", &position))
            if (text_starts_with(line, ANSWER_MARK))
                package = package_below(line + strlen(ANSWER_MARK));
    }
    free(output);
    if (!package)
        error_set(error, ERROR_INPUT,
                  "no vLLM found (%s): give --python the interpreter of vLLM's environment, or "
                  "--vllm a vllm package, checkout or unpacked wheel",
                  cause.message);
    return package;
}

static char *version_at(const char *text) {
    size_t length = strspn(text, "0123456789abcdefghijklmnopqrstuvwxyz.+_!");
    return length && *text >= '0' && *text <= '9' ? xasprintf("%.*s", (int)length, text) : NULL;
}

/* From a line such as: __version__ = version = '0.35.0' */
static char *version_in_source(const char *package, const char *file) {
    char *path = xasprintf("%s/%s", package, file);
    struct text source = {0};
    struct error ignored;
    char *version = NULL, *position = NULL;
    if (file_read(path, MAX_VERSION_FILE_BYTES, &source, &ignored) && source.length)
        for (char *line = strtok_r(source.data, "\n", &position); line && !version;
             line = strtok_r(NULL, "\n", &position))
            if (text_starts_with(line, "__version__ =") && strpbrk(line, "'\""))
                version = version_at(strpbrk(line, "'\"") + 1);
    text_free(&source);
    free(path);
    return version;
}

static char *version_of(const char *package) {
    char *version = version_in_source(package, "_version.py");
    if (!version)
        version = version_in_source(package, "version.py");
    char *metadata = version ? NULL : first_match(package, METADATA_PATTERN);
    if (metadata) {
        *strrchr(metadata, '.') = '\0';
        version = version_at(strrchr(metadata, '/') + strlen("/vllm-"));
        free(metadata);
    }
    return version ? version : xstrdup("unknown");
}

static char *python_for(const char *path, const char *given) {
    char *own = path && !given ? first_match(path, "bin/python3") : NULL;
    return own ? own : xstrdup(given ? given : "python3");
}

bool vllm_locate(const char *path, const char *python, struct vllm_install *install,
                 struct error *error) {
    *install = (struct vllm_install){.python = python_for(path, python)};
    install->package = path ? package_at(path, error) : package_of(install->python, error);
    if (install->package)
        install->version = version_of(install->package);
    else
        vllm_install_free(install);
    return install->package;
}

char *vllm_variable_folder(void) {
    const char *folder = getenv(VLLM_FOLDER_VARIABLE);
    return folder && *folder ? g_canonicalize_filename(folder, NULL) : NULL;
}

char *vllm_layout_folder(const struct vllm_install *install, const struct layout *layout) {
    if (layout->package_folder)
        return xasprintf("%s/%s", install->package, layout->package_folder);
    if (!layout->in_config_folder)
        return NULL;
    char *folder = vllm_variable_folder();
    return folder ? folder : xasprintf("%s/tuned_configs", install->package);
}

char *vllm_site_folder(const struct vllm_install *install, struct error *error) {
    g_autofree char *metadata = first_match(install->package, METADATA_PATTERN);
    if (metadata)
        return g_path_get_dirname(install->package);
    /* A checkout's parent is on no path: an editable install finds it by a hook. */
    const char *argv[] = {install->python, "-c", site_script, NULL};
    g_autofree char *output = NULL;
    if (!process_run(&(struct process_options){.argv = argv}, PYTHON_SECONDS, &output, error))
        return NULL;
    const char *answer = strstr(output, ANSWER_MARK);
    if (!answer) {
        error_set(error, ERROR_INPUT, "%s does not say where its packages go", install->python);
        return NULL;
    }
    answer += strlen(ANSWER_MARK);
    return g_strndup(answer, strcspn(answer, "\r\n"));
}

char *vllm_preferred_file(const struct layout *layout, const char *name) {
    g_autofree char *folder = vllm_variable_folder();
    if (!folder || !layout->in_config_folder || !layout->package_folder)
        return NULL;
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return file_exists(path) ? g_steal_pointer(&path) : NULL;
}

char *vllm_explain_place(const struct layout *layout, const char *folder) {
    struct text sentence = {0};
    text_printf(&sentence, "vLLM reads the %.*s files %s",
                (int)(strlen(layout->pattern) - strlen(".json")), layout->pattern,
                layout->in_config_folder && layout->package_folder ? "" : "only ");
    if (layout->in_config_folder) {
        g_autofree char *absolute = g_canonicalize_filename(folder, NULL);
        text_printf(&sentence, "with " VLLM_FOLDER_VARIABLE "=");
        text_add_shell_word(&sentence, absolute);
        text_printf(&sentence, layout->package_folder ? ", or from its package."
                                                      : " in the server's environment.");
    } else {
        text_printf(&sentence, "from vllm/%s.", layout->package_folder);
    }
    return text_take(&sentence);
}

void vllm_install_free(struct vllm_install *install) {
    free(install->package);
    free(install->version);
    free(install->python);
    *install = (struct vllm_install){0};
}
