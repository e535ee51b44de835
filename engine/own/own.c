/* The files of any other kernel. They are named after it and the whole problem, so that the engine
 * never takes them for its own, and their bytes are those of its dense files. */
#include "common/base/hash.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "engine/vllm/flat.h"
#include "engine/vllm/name.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Escapes as URLs do, so that different words stay different. */
static void add_word(struct text *name, const char *word) {
    for (; *word; word++) {
        if (isalnum((unsigned char)*word) || strchr("-_.", *word))
            text_add(name, word, 1);
        else
            text_printf(name, "%%%02X", (unsigned char)*word);
    }
}

/* Sorted, because a problem's own key order does not survive the database. */
static void add_fields(struct text *name, const json_t *problem) {
    static const char *const leading[] = {"E", "N", "K"};
    char *sorted_text = json_canonical(problem);
    json_t *sorted = json_loads(sorted_text, 0, NULL);
    json_t *ordered = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(leading); i++)
        if (json_object_get(problem, leading[i]))
            json_object_set(ordered, leading[i], json_object_get(problem, leading[i]));
    json_object_update_missing(ordered, sorted);
    const char *key;
    json_t *value;
    json_object_foreach (ordered, key, value) {
        text_printf(name, ",");
        add_word(name, key);
        text_printf(name, "=");
        if (json_is_string(value))
            add_word(name, json_string_value(value));
        else
            text_printf(name, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    }
    json_decref(ordered);
    json_decref(sorted);
    free(sorted_text);
}

static char *file_name(const char *kernel, const json_t *problem, const char *device,
                       struct error *error) {
    (void)error;
    struct text name = {0}, fields = {0};
    add_fields(&fields, problem);
    text_printf(&name, "kernel=");
    add_word(&name, kernel);
    size_t rest = strlen(",device_name=.json") + strlen(device);
    if (name.length + fields.length + rest > LAYOUT_MAX_FILE_NAME) {
        char hash[HASH_TEXT_SIZE];
        hash_json(problem, hash);
        text_printf(&name, ",problem=%s", hash);
    } else if (fields.length) {
        text_add(&name, fields.data, fields.length);
    }
    text_printf(&name, ",device_name=%s", device);
    text_free(&fields);
    return name_finish(&name, true);
}

static json_t *name_problem(const struct file_name *name, struct error *error) {
    char kernel[LAYOUT_MAX_FILE_NAME + 1];
    name_take_word(&(const char *){name->text}, "kernel=", kernel);
    error_set(error, ERROR_INPUT, "the file is for the %s kernel, not vLLM's Triton kernel",
              kernel);
    return NULL;
}

static json_t *read_entry(struct config_file *file, int64_t batch, const json_t *entry) {
    (void)file, (void)batch;
    return json_deep_copy(entry);
}

static void read_file(struct config_file *file, json_t *content) {
    flat_read(file, content, &(struct flat_reader){read_entry, NULL, false});
}

const struct layout layout_own = {
    .id = "tunefleet",
    .pattern = "kernel=*.json",
    .file_name = file_name,
    .parse_name = name_parse_last_device,
    .name_problem = name_problem,
    .keys = flat_keys,
    .read = read_file,
    .render = flat_render,
};
