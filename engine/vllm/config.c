#include "engine/vllm/config.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/kernel/kernel.h"
#include "engine/vllm/lint.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FINDINGS = 100,
    /* A file should reach from decode sizes to prefill sizes, without a wide gap. */
    COVERAGE_SMALLEST = 16,
    COVERAGE_LARGEST = 512,
    COVERAGE_WIDEST_RATIO = 16,
};

void lint_report(struct vllm_config *config, enum lint_severity severity, const char *code,
                 int64_t batch, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    text_scrub(message, false);

    json_t *finding = NULL;
    for (size_t i = 0; i < json_array_size(config->findings) && !finding; i++)
        if (text_equal(message,
                       json_get_string(json_array_get(config->findings, i), "message", "")))
            finding = json_array_get(config->findings, i);
    if (!finding) {
        bool first_error = severity == LINT_ERROR && !config->errors;
        if (json_array_size(config->findings) >= MAX_FINDINGS && !first_error)
            return;
        finding = json_pack("{ssssso}", "severity", severity == LINT_ERROR ? "error" : "warning",
                            "code", code, "message", json_text(message));
        json_array_append_new(config->findings, finding);
        ++*(severity == LINT_ERROR ? &config->errors : &config->warnings);
    }
    if (batch < 0)
        return;
    if (!json_object_get(finding, "batches"))
        json_object_set_new(finding, "batches", json_array());
    json_array_append_new(json_object_get(finding, "batches"), json_integer(batch));
}

/* vLLM reads only plain UTF-8, but the entries of another encoding can still be checked. */
static json_t *parse_content(struct vllm_config *config, const char *bytes, size_t length) {
    size_t mark = 0;
    const char *encoding = file_detect_encoding(bytes, length, &mark);
    if (mark || !text_equal(encoding, "UTF-8"))
        lint_report(config, LINT_ERROR, "encoding", -1,
                    "vLLM fails on %s%s: save the file as plain UTF-8", encoding,
                    mark ? " with a byte-order mark" : "");
    struct text text = {0};
    text_add(&text, bytes, length);
    struct error fault;
    json_t *content =
        file_decode_text(&text, &fault) ? json_parse(text.data, text.length, &fault) : NULL;
    text_free(&text);
    if (!content)
        lint_report(config, LINT_ERROR, "json", -1, "vLLM cannot read it: %s", fault.message);
    else if (!json_is_object(content))
        lint_report(config, LINT_ERROR, "json", -1, "the file must hold one JSON object");
    return content;
}

struct keyed_entry {
    int64_t batch;
    size_t position;
    json_t *settings; /* NULL if unusable */
};

static int compare_entries(const void *left, const void *right) {
    const struct keyed_entry *a = left, *b = right;
    if (a->batch != b->batch)
        return a->batch < b->batch ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

static void check_coverage(struct vllm_config *config, const struct keyed_entry *entries,
                           size_t count) {
    int64_t smallest = entries[0].batch, largest = entries[count - 1].batch;
    if (smallest > COVERAGE_SMALLEST || largest < COVERAGE_LARGEST) {
        lint_report(config, LINT_WARNING, "coverage", -1,
                    "the smallest batch size is %" PRId64 " and the largest %" PRId64
                    ", and vLLM uses the nearest entry for every other size",
                    smallest, largest);
        return;
    }
    for (size_t i = 1; i < count; i++)
        if (entries[i - 1].batch && entries[i].batch > entries[i - 1].batch * COVERAGE_WIDEST_RATIO)
            lint_report(config, LINT_WARNING, "coverage", -1,
                        "there is no entry between batch sizes %" PRId64 " and %" PRId64,
                        entries[i - 1].batch, entries[i].batch);
}

static bool parse_batch(const char *key, int64_t *batch) {
    /* Python's int() allows spaces around the digits. */
    key += strspn(key, " \t");
    size_t length = strcspn(key, " \t");
    char *digits = xasprintf("%.*s", (int)length, key);
    bool ok = !key[length + strspn(key + length, " \t")] && text_to_int(digits, batch);
    free(digits);
    return ok;
}

static void check_other_key(struct vllm_config *config, const char *key) {
    bool moe = config->name.kind == VLLM_FILE_MOE;
    if (!moe || !text_equal(key, "triton_version"))
        lint_report(config, LINT_ERROR, "metadata-key", -1,
                    "vLLM fails on the key \"%.60s\": a %s file takes only batch sizes%s", key,
                    moe ? "MoE" : "dense", moe ? " and triton_version" : "");
}

static json_t *read_entry(struct vllm_config *config, int64_t batch, const json_t *value) {
    if (!json_is_object(value)) {
        lint_report(config, LINT_ERROR, "value", batch, "an entry must be an object");
        return NULL;
    }
    if (!config->named || *config->name.backend)
        return NULL;
    if (config->name.kind == VLLM_FILE_TUNEFLEET)
        return json_deep_copy(value);
    return lint_entry(config, batch, value);
}

static void keep_entries(struct vllm_config *config, const struct keyed_entry *entries,
                         size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && entries[i + 1].batch == entries[i].batch)
            lint_report(config, LINT_WARNING, "repeated-key", entries[i].batch,
                        "a batch size has several entries, and vLLM keeps the last");
        else if (entries[i].settings)
            json_array_append_new(config->entries,
                                  json_pack("{sIsO}", "batch", (json_int_t)entries[i].batch,
                                            "config", entries[i].settings));
        json_decref(entries[i].settings);
    }
}

static void read_entries(struct vllm_config *config, json_t *content) {
    struct keyed_entry *entries = xcalloc(json_object_size(content) + 1, sizeof *entries);
    size_t count = 0;
    const char *key;
    json_t *value;
    json_object_foreach (content, key, value) {
        int64_t batch;
        if (!parse_batch(key, &batch)) {
            check_other_key(config, key);
        } else if (batch < 0 || batch > MAX_DIMENSION) {
            lint_report(config, LINT_ERROR, "value", -1,
                        "the batch size %" PRId64 " is not between 0 and %d", batch, MAX_DIMENSION);
        } else {
            if (count && batch < entries[count - 1].batch)
                lint_report(config, LINT_WARNING, "unsorted", -1,
                            "the batch sizes do not ascend, which changes the entry that vLLM "
                            "picks halfway between two");
            entries[count] = (struct keyed_entry){batch, count, read_entry(config, batch, value)};
            count++;
        }
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    if (count)
        check_coverage(config, entries, count);
    else
        lint_report(config, LINT_WARNING, "coverage", -1,
                    "there are no entries, so vLLM uses its default");
    keep_entries(config, entries, count);
    free(entries);
}

void vllm_config_parse(const char *file_name, const char *bytes, size_t length,
                       struct vllm_config *config) {
    *config = (struct vllm_config){.entries = json_array(), .findings = json_array()};
    struct error fault;
    config->named = vllm_name_parse(file_name, &config->name, &fault);
    if (config->named)
        lint_name(config);
    else
        lint_report(config, LINT_ERROR, "name", -1, "%s", fault.message);
    json_t *content = parse_content(config, bytes, length);
    if (json_is_object(content))
        read_entries(config, content);
    json_decref(content);
}

bool vllm_config_read(const char *path, struct vllm_config *config, struct error *error) {
    *config = (struct vllm_config){0};
    struct text content = {0};
    bool ok = file_read(path, VLLM_MAX_CONFIG_BYTES, &content, error);
    if (ok) {
        vllm_config_parse(basename(path), content.data ? content.data : "", content.length, config);
    }
    text_free(&content);
    return ok;
}

void vllm_config_free(struct vllm_config *config) {
    json_decref(config->entries);
    json_decref(config->findings);
    *config = (struct vllm_config){0};
}
