#include "engine/config_file.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "engine/entries.h"
#include "engine/vllm/foreign.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FINDINGS = 100,
    MAX_ONE_PROBLEM_BYTES = 1 << 20,
};

void config_file_report(struct config_file *file, enum severity severity, const char *code,
                        int64_t batch, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    text_scrub(message, false);

    struct lint_finding *finding = NULL;
    for (size_t i = 0; i < file->finding_count && !finding; i++)
        if (text_equal(message, file->findings[i].message))
            finding = &file->findings[i];
    if (!finding) {
        bool first_error = severity == SEVERITY_ERROR && !file->errors;
        if (file->finding_count >= MAX_FINDINGS && !first_error)
            return;
        finding = ARRAY_APPEND(file->findings, file->finding_count);
        *finding = (struct lint_finding){severity, code, xstrdup(message)};
        ++*(severity == SEVERITY_ERROR ? &file->errors : &file->warnings);
    }
    if (batch >= 0 &&
        (!finding->batch_count || finding->batches[finding->batch_count - 1] != batch))
        *ARRAY_APPEND(finding->batches, finding->batch_count) = batch;
}

struct file_entry *config_file_add(struct config_file *file, json_t *problem, int64_t batch,
                                   json_t *config) {
    struct file_entry *entry = ARRAY_APPEND(file->entries, file->entry_count);
    *entry = (struct file_entry){json_incref(problem), batch, config};
    return entry;
}

/* vLLM reads only plain UTF-8, but the entries of another encoding can still be checked. */
static json_t *parse_content(struct config_file *file, const char *bytes, size_t length) {
    size_t mark = 0;
    const char *encoding = file_detect_encoding(bytes, length, &mark);
    bool any_encoding = file->name.layout && !layout_is_served(file->name.layout);
    if (!any_encoding && (mark || !text_equal(encoding, "UTF-8")))
        config_file_report(file, SEVERITY_ERROR, "encoding", -1,
                           "vLLM fails on %s%s: save the file as plain UTF-8", encoding,
                           mark ? " with a byte-order mark" : "");
    struct text text = {0};
    text_add(&text, bytes, length);
    struct error fault;
    json_t *content =
        file_decode_text(&text, &fault) ? json_parse(text.data, text.length, &fault) : NULL;
    text_free(&text);
    if (!content)
        config_file_report(file, SEVERITY_ERROR, "json", -1, "vLLM cannot read it: %s",
                           fault.message);
    else if (!json_is_object(content))
        config_file_report(file, SEVERITY_ERROR, "json", -1, "the file must hold one JSON object");
    return content;
}

static void check_name(struct config_file *file) {
    const struct file_name *name = &file->name;
    struct error fault;
    char *spelt = layout_device_name(name->layout, name->device, &fault);
    if (!spelt)
        config_file_report(file, SEVERITY_ERROR, "device-name", -1, "%s", fault.message);
    else if (!text_equal(spelt, name->device))
        config_file_report(file, SEVERITY_ERROR, "device-name", -1,
                           "vLLM never looks for this name: it spells the device %s", spelt);
    free(spelt);
    if (name->layout->lint_name)
        name->layout->lint_name(file);
    file->problem = layout_name_problem(name, &fault);
}

void config_file_parse(const char *name, const char *bytes, size_t length,
                       struct config_file *file) {
    *file = (struct config_file){0};
    struct error fault;
    if (layout_parse_name(name, &file->name, &fault))
        check_name(file);
    else
        config_file_report(file, SEVERITY_ERROR, "name", -1, "%s", fault.message);
    const struct layout *layout = file->name.layout;
    json_t *content = parse_content(file, bytes, length);
    if (layout && json_is_object(content)) {
        layout->read(file, content);
        entries_sort(layout, file->entries, file->entry_count);
    }
    json_decref(content);
}

size_t config_file_limit(const char *name) {
    const struct layout *layout = layout_of_name(name);
    return layout && layout->many_problems ? JSON_MAX_FILE_BYTES : MAX_ONE_PROBLEM_BYTES;
}

bool config_file_read(const char *path, struct config_file *file, struct error *error) {
    *file = (struct config_file){0};
    struct text content = {0};
    bool ok = file_read(path, config_file_limit(basename(path)), &content, error);
    if (ok && !foreign_report_table(file, path)) {
        config_file_parse(basename(path), content.data ? content.data : "", content.length, file);
        foreign_check_folder(file, path);
    }
    text_free(&content);
    return ok;
}

void config_file_free(struct config_file *file) {
    for (size_t i = 0; i < file->entry_count; i++) {
        json_decref(file->entries[i].problem);
        json_decref(file->entries[i].config);
    }
    for (size_t i = 0; i < file->finding_count; i++) {
        free(file->findings[i].message);
        free(file->findings[i].batches);
    }
    free(file->entries);
    free(file->findings);
    json_decref(file->problem);
    *file = (struct config_file){0};
}
