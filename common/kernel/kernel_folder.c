/* Reads a kernel's folder. */
#include "common/kernel/kernel.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/paths.h"

#include <stdlib.h>
#include <string.h>

json_t *kernel_built_in_names(void) {
    char *folder = paths_data("kernels");
    json_t *names = folder_list(folder);
    free(folder);
    return names;
}

/* Line endings are made uniform, so that a kernel has one hash however it was saved. */
static void drop_carriage_returns(struct text *content) {
    size_t kept = 0;
    for (size_t i = 0; i < content->length; i++) {
        if (content->data[i] != '\r' || content->data[i + 1] != '\n')
            content->data[kept++] = content->data[i];
    }
    content->length = kept;
}

static bool add_file(json_t *files, const char *folder, const char *name, size_t *total,
                     struct error *error) {
    char *path = xasprintf("%s/%s", folder, name);
    struct text content = {0};
    bool ok = !file_exists(path) || file_read_text(path, KERNEL_MAX_BYTES, &content, error);
    if (ok && content.data) {
        drop_carriage_returns(&content);
        *total += content.length;
        if (!text_is_utf8(content.data, content.length) || memchr(content.data, 0, content.length))
            ok = error_set(error, ERROR_INPUT,
                           "%s is not UTF-8 text; a kernel's folder holds only its sources", path);
        else if (*total > KERNEL_MAX_BYTES)
            ok = error_set(error, ERROR_INPUT, "%s holds more than the limit of 1 MiB", folder);
        else
            json_object_set_new(files, name, json_stringn(content.data, content.length));
    }
    text_free(&content);
    free(path);
    return ok;
}

static struct kernel *read_folder(const char *folder, struct error *error) {
    json_t *names = folder_list(folder), *files = json_object();
    size_t total = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(names); i++)
        ok = add_file(files, folder, json_string_value(json_array_get(names, i)), &total, error);
    struct kernel *kernel = ok ? kernel_from_files(files, error) : NULL;
    if (kernel)
        kernel->folder = realpath(folder, NULL);
    else if (ok)
        error_prefix(error, "%s", folder);
    json_decref(files);
    json_decref(names);
    return kernel;
}

static void explain_unknown(const json_t *names, const char *wanted, struct error *error) {
    struct text list = {0};
    for (size_t i = 0; i < json_array_size(names); i++)
        text_printf(&list, "%s%s", i ? ", " : "", json_string_value(json_array_get(names, i)));
    error_set(error, ERROR_INPUT,
              "no kernel %s: give a folder that holds a kernel.json, or one of %s", wanted,
              list.data ? list.data : "the built-in kernels, which are not installed");
    text_free(&list);
}

struct kernel *kernel_open(const char *name_or_folder, struct error *error) {
    json_t *names = kernel_built_in_names();
    bool built_in = json_contains_text(names, name_or_folder);
    char *all = paths_data("kernels");
    char *folder = built_in ? xasprintf("%s/%s", all, name_or_folder) : xstrdup(name_or_folder);
    char *manifest = xasprintf("%s/kernel.json", folder);

    struct kernel *kernel = NULL;
    if (file_exists(manifest))
        kernel = read_folder(folder, error);
    else
        explain_unknown(names, name_or_folder, error);
    if (kernel)
        kernel->built_in = built_in;

    free(manifest);
    free(folder);
    free(all);
    json_decref(names);
    return kernel;
}
