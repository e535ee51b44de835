#include "engine/vllm/flat.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A file should reach from decode sizes to prefill sizes, without a wide gap. */
    COVERAGE_SMALLEST = 16,
    COVERAGE_LARGEST = 512,
    COVERAGE_WIDEST_RATIO = 16,
};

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

static void check_coverage(struct config_file *file, const struct keyed_entry *entries,
                           size_t count) {
    int64_t smallest = entries[0].batch, largest = entries[count - 1].batch;
    if (smallest > COVERAGE_SMALLEST || largest < COVERAGE_LARGEST) {
        config_file_report(file, SEVERITY_WARNING, "coverage", -1,
                           "the smallest batch size is %" PRId64 " and the largest %" PRId64
                           ", and vLLM uses the nearest entry for every other size",
                           smallest, largest);
        return;
    }
    for (size_t i = 1; i < count; i++)
        if (entries[i - 1].batch && entries[i].batch > entries[i - 1].batch * COVERAGE_WIDEST_RATIO)
            config_file_report(file, SEVERITY_WARNING, "coverage", -1,
                               "there is no entry between batch sizes %" PRId64 " and %" PRId64,
                               entries[i - 1].batch, entries[i].batch);
}

bool flat_parse_key(const char *key, int64_t *number) {
    /* Python's int() allows spaces around the digits. */
    key += strspn(key, " \t");
    size_t length = strcspn(key, " \t");
    char *digits = xasprintf("%.*s", (int)length, key);
    bool ok = !key[length + strspn(key + length, " \t")] && text_to_int(digits, number);
    free(digits);
    return ok;
}

void flat_refuse_key(struct config_file *file, const char *key) {
    config_file_report(file, SEVERITY_ERROR, "metadata-key", -1,
                       "vLLM fails on the key \"%.60s\": a dense file takes only batch sizes", key);
}

static json_t *read_entry(struct config_file *file, const struct flat_reader *reader, int64_t batch,
                          const json_t *value) {
    if (json_is_object(value))
        return reader->read_entry(file, batch, value);
    config_file_report(file, SEVERITY_ERROR, "value", batch, "an entry must be an object");
    return NULL;
}

static void keep_entries(struct config_file *file, const struct keyed_entry *entries,
                         size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && entries[i + 1].batch == entries[i].batch)
            config_file_report(file, SEVERITY_WARNING, "repeated-key", entries[i].batch,
                               "a batch size has several entries, and vLLM keeps the last");
        else if (entries[i].settings)
            config_file_add(file, file->problem, entries[i].batch,
                            json_incref(entries[i].settings));
        json_decref(entries[i].settings);
    }
}

void flat_read(struct config_file *file, json_t *content, const struct flat_reader *reader) {
    struct keyed_entry *entries = xcalloc(json_object_size(content) + 1, sizeof *entries);
    size_t count = 0;
    const char *key;
    json_t *value;
    json_object_foreach (content, key, value) {
        int64_t batch;
        if (!reader->check_other_key && (!*key || key[strspn(key, "0123456789")]))
            continue;
        if (!flat_parse_key(key, &batch)) {
            if (reader->check_other_key)
                reader->check_other_key(file, key);
        } else if (batch < 0 || batch > MAX_DIMENSION) {
            config_file_report(file, SEVERITY_ERROR, "value", -1,
                               "the batch size %" PRId64 " is not between 0 and %d", batch,
                               MAX_DIMENSION);
        } else {
            if (count && batch < entries[count - 1].batch)
                config_file_report(
                    file, SEVERITY_WARNING, "unsorted", -1,
                    "the batch sizes do not ascend, which changes the entry that vLLM "
                    "picks halfway between two");
            entries[count] =
                (struct keyed_entry){batch, count, read_entry(file, reader, batch, value)};
            count++;
        }
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    if (count && reader->wants_coverage)
        check_coverage(file, entries, count);
    if (!count)
        config_file_report(file, SEVERITY_WARNING, "coverage", -1,
                           "there are no entries, so vLLM uses its default");
    keep_entries(file, entries, count);
    free(entries);
}

static const char *const UPSTREAM_ORDER[] = {
    "BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M",         "SPLIT_K",
    "num_warps",    "num_stages",   "waves_per_eu", "matrix_instr_nonkdim", "kpack",
};

static int compare_keys(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

json_t *layout_order_config(const json_t *config) {
    json_t *ordered = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(UPSTREAM_ORDER); i++)
        if (json_object_get(config, UPSTREAM_ORDER[i]))
            json_object_set(ordered, UPSTREAM_ORDER[i], json_object_get(config, UPSTREAM_ORDER[i]));
    const char **keys = xcalloc(json_object_size(config) + 1, sizeof *keys);
    size_t count = 0;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)config, key, value)
        keys[count++] = key;
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        json_object_set(ordered, keys[i], json_object_get(config, keys[i]));
    free(keys);
    return ordered;
}

struct entry_keys flat_keys(const json_t *problem, int64_t batch) {
    (void)problem;
    return (struct entry_keys){{batch}};
}

char *flat_render(const struct file_entry *entries, size_t count, const json_t *notes) {
    json_t *file = layout_order_config(json_object_get(notes, "file_keys"));
    for (size_t i = 0; i < count; i++) {
        json_t *config = json_copy(entries[i].config);
        json_object_update_missing(config, json_object_get(notes, "entry_keys"));
        json_set_by_id(file, entries[i].batch, layout_order_config(config));
        json_decref(config);
    }
    char *body = json_dumps(file, JSON_INDENT(4) | JSON_ENSURE_ASCII);
    char *content = xasprintf("%s\n", body);
    free(body);
    json_decref(file);
    return content;
}
