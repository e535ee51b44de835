#include "engine/vllm/loaded.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "engine/vllm/config.h"

#include <stdlib.h>
#include <string.h>

static const char *name_of(const json_t *report) {
    return basename(json_get_string(report, "path", ""));
}

/* Takes over `message`. */
static void add_finding(json_t *report, const char *severity, const char *code, char *message) {
    json_array_append_new(
        json_object_get(report, "findings"),
        json_pack("{ssssso}", "severity", severity, "code", code, "message", json_text(message)));
    free(message);
}

/* False also where the server's path cannot be read from here. */
static bool differs(const char *ours, const char *theirs) {
    struct text left = {0}, right = {0};
    struct error ignored;
    bool different = *theirs == '/' && file_exists(theirs) &&
                     file_read(ours, VLLM_MAX_CONFIG_BYTES, &left, &ignored) &&
                     file_read(theirs, VLLM_MAX_CONFIG_BYTES, &right, &ignored) &&
                     !text_equal(left.data, right.data);
    text_free(&left);
    text_free(&right);
    return different;
}

static bool same_but_device(const struct vllm_name *left, const struct vllm_name *right) {
    return left->kind == right->kind && left->experts == right->experts && left->n == right->n &&
           left->k == right->k && left->block_n == right->block_n &&
           left->block_k == right->block_k && left->down == right->down &&
           text_equal(left->dtype, right->dtype);
}

static bool is_reported(const json_t *reports, const char *file) {
    for (size_t i = 0; i < json_array_size(reports); i++)
        if (text_equal(name_of(json_array_get(reports, i)), file))
            return true;
    return false;
}

/* An export holds a file under each name of its card, and a server asks for only one of them. */
static void explain_unmentioned(json_t *report, const json_t *reports, const json_t *logged) {
    struct vllm_name ours, theirs;
    struct error ignored;
    if (!vllm_name_parse(name_of(report), &ours, &ignored) || ours.kind == VLLM_FILE_TUNEFLEET)
        return;
    const char *file;
    json_t *unused;
    json_object_foreach ((json_t *)logged, file, unused) {
        if (!vllm_name_parse(file, &theirs, &ignored) || !same_but_device(&ours, &theirs))
            continue;
        if (!is_reported(reports, file))
            add_finding(report, "error", "other-device",
                        xasprintf("the server calls its device %s: if that is this card, export "
                                  "with --device-name and that name",
                                  theirs.device));
        return;
    }
    add_finding(report, "warning", "not-asked-for",
                xstrdup("the log does not name this file: the server has other shapes, another "
                        "kernel, or has not yet run this layer"));
}

static void confirm(json_t *report, const json_t *mention) {
    const char *path = json_get_string(mention, "path", "");
    if (!json_get_bool(mention, "loaded")) {
        add_finding(
            report, "error", "not-found",
            xasprintf("vLLM did not find it at %s: put it there and restart the server", path));
    } else if (differs(json_get_string(report, "path", ""), path)) {
        add_finding(report, "error", "other-file",
                    xasprintf("vLLM loaded %s, whose content is not this file's", path));
    } else {
        json_object_set_new(report, "loaded", json_true());
        json_object_set_new(report, "loaded_from", json_text(path));
        if (json_get_bool(mention, "missed"))
            add_finding(report, "warning", "missed-earlier",
                        xstrdup("an earlier line says that it was not found: unless the server was "
                                "restarted in between, some of its hosts lack the file"));
    }
}

void vllm_confirm_loaded(json_t *reports, const json_t *logged) {
    size_t index;
    json_t *report;
    json_array_foreach (reports, index, report) {
        const json_t *mention = json_object_get(logged, name_of(report));
        json_object_set_new(report, "loaded", json_false());
        if (mention)
            confirm(report, mention);
        else
            explain_unmentioned(report, reports, logged);
    }
}
