#include "engine/vllm/loaded.h"

#include "common/base/files.h"
#include "common/base/memory.h"
#include "engine/vllm/plugin.h"

#include <string.h>

/* False also where the server's path cannot be read from here. */
static bool differs(const char *ours, const char *theirs) {
    struct text left = {0}, right = {0};
    struct error ignored;
    bool different = *theirs == '/' && file_exists(theirs) &&
                     file_read(ours, config_file_limit(basename(ours)), &left, &ignored) &&
                     file_read(theirs, config_file_limit(basename(ours)), &right, &ignored) &&
                     !text_equal(left.data, right.data);
    text_free(&left);
    text_free(&right);
    return different;
}

static bool is_checked(const struct checked_file *files, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (text_equal(basename(files[i].path), name))
            return true;
    return false;
}

/* An export holds a file under each name of its card, and a server asks for only one of them. */
static void explain_unmentioned(struct config_file *file, const struct checked_file *files,
                                size_t count, const struct serving_log *log) {
    if (!file->name.layout || !layout_is_served(file->name.layout))
        return;
    for (size_t i = 0; i < log->files->len; i++) {
        const char *name = ((const struct logged_file *)log->files->pdata[i])->name;
        struct file_name theirs;
        struct error ignored;
        if (!layout_parse_name(name, &theirs, &ignored) ||
            !layout_same_but_device(&file->name, &theirs))
            continue;
        if (!is_checked(files, count, name))
            config_file_report(file, SEVERITY_ERROR, "other-device", -1,
                               "the server calls its device %s: if that is this card, export "
                               "with --device-name and that name",
                               theirs.device);
        return;
    }
    config_file_report(file, SEVERITY_WARNING, "not-asked-for", -1,
                       "the log does not name this file: the server has other shapes, another "
                       "kernel, or has not yet run this layer");
}

static void confirm(struct checked_file *checked, const struct logged_file *mention) {
    const char *path = mention->path;
    struct config_file *file = &checked->file;
    if (mention->sglang) {
        config_file_report(file, SEVERITY_ERROR, "sglang-log", -1,
                           "the log is SGLang's, whose kernels are not vLLM's");
    } else if (!mention->loaded) {
        config_file_report(file, SEVERITY_ERROR, "not-found", -1,
                           "vLLM did not find it at %s: put it there and restart the server", path);
    } else if (differs(checked->path, path)) {
        config_file_report(file, SEVERITY_ERROR, "other-file", -1,
                           "vLLM loaded %s, whose content is not this file's", path);
    } else {
        checked->loaded_from = xstrdup(path);
        if (mention->missed)
            config_file_report(file, SEVERITY_WARNING, "missed-earlier", -1,
                               "an earlier line says that it was not found: unless the server was "
                               "restarted in between, some of its hosts lack the file");
    }
}

static void confirm_table(struct checked_file *checked, const struct plugin_log *log) {
    struct config_file *file = &checked->file;
    g_autofree char *fault = plugin_log_fault(log);
    if (plugin_log_uses(log, file->checksum))
        checked->loaded_from = xstrdup(PLUGIN_PACKAGE);
    else if (file->replaces_stock && fault)
        config_file_report(file, SEVERITY_ERROR, "no-plugin", -1, "%s", fault);
    else if (file->replaces_stock)
        config_file_report(file, SEVERITY_WARNING, "not-asked-for", -1,
                           "the plugin does not use this table: the server has other shapes, "
                           "another stock kernel, or another export; its line in the log says");
}

void vllm_confirm_loaded(struct checked_file *files, size_t count, const struct serving_log *log) {
    for (size_t i = 0; i < count; i++) {
        const struct logged_file *mention =
            g_hash_table_lookup(log->by_name, basename(files[i].path));
        if (files[i].file.name.layout && files[i].file.name.layout->in_plugin)
            confirm_table(&files[i], &log->plugin);
        else if (mention)
            confirm(&files[i], mention);
        else
            explain_unmentioned(&files[i].file, files, count, log);
    }
}
