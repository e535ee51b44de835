#include "common/base/json.h"

#include "common/base/files.h"
#include "common/base/memory.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What Jansson allocates for the value that a character starts or separates, near enough. */
static size_t cost_of(char character) {
    return character == '{'   ? 224
           : character == '[' ? 128
           : character == '"' ? 80
           : character == ',' ? 40
                              : 0;
}

size_t json_room(size_t length) {
    return (32 << 20) + 12 * length;
}

json_t *json_parse(const char *bytes, size_t length, struct error *error) {
    return json_parse_within(bytes, length, &(size_t){json_room(length)}, error);
}

/* Jansson's own limit on depth is 2048, which is too deep for the code that walks the result. */
static bool check_limits(const char *bytes, size_t length, size_t *room, struct error *error) {
    long depth = 0;
    size_t cost = 0;
    bool in_string = false;
    for (size_t i = 0; i < length && depth <= JSON_MAX_DEPTH && cost <= *room; i++) {
        cost += in_string ? 0 : cost_of(bytes[i]);
        if (in_string && bytes[i] == '\\')
            i++;
        else if (bytes[i] == '"')
            in_string = !in_string;
        else if (!in_string)
            depth += (bytes[i] == '[' || bytes[i] == '{') - (bytes[i] == ']' || bytes[i] == '}');
    }
    if (depth > JSON_MAX_DEPTH)
        return error_set(error, ERROR_INPUT, "JSON nested deeper than the limit of %d",
                         JSON_MAX_DEPTH);
    if (cost > *room)
        return error_set(
            error, ERROR_INPUT,
            "JSON with too many small values: they would pass the limit of %zu MiB of memory",
            *room >> 20);
    *room -= cost;
    return true;
}

json_t *json_parse_within(const char *bytes, size_t length, size_t *room, struct error *error) {
    if (!check_limits(bytes, length, room, error))
        return NULL;
    json_error_t fault;
    json_t *value = json_loadb(bytes ? bytes : "", length, JSON_DECODE_ANY, &fault);
    if (!value && length == 0)
        error_set(error, ERROR_INPUT, "not valid JSON: it is empty");
    else if (!value)
        error_set(error, ERROR_INPUT, "not valid JSON at line %d, column %d: %s", fault.line,
                  fault.column, fault.text);
    return value;
}

json_t *json_read_file(const char *path, struct error *error) {
    struct text content = {0};
    json_t *value = NULL;
    if (file_read_text(path, JSON_MAX_FILE_BYTES, &content, error)) {
        value = json_parse(content.data, content.length, error);
        if (!value)
            error_prefix(error, "%s", path);
    }
    text_free(&content);
    return value;
}

static char *dump(const json_t *value, size_t flags) {
    char *text = json_dumps(value, flags | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    return text ? text : xstrdup("null");
}

char *json_compact(const json_t *value) {
    return dump(value, JSON_COMPACT);
}

char *json_canonical(const json_t *value) {
    return dump(value, JSON_COMPACT | JSON_SORT_KEYS);
}

bool json_write_file(const json_t *value, const char *path, struct error *error) {
    return json_dump_file(value, path, JSON_INDENT(1) | JSON_REAL_PRECISION(15)) == 0 ||
           error_errno(error, ERROR_FAILED, "cannot write %s", path);
}

void json_print(const json_t *value) {
    char *text = dump(value, JSON_INDENT(2));
    puts(text);
    free(text);
}

json_t *json_text(const char *text) {
    if (!text)
        return json_null();
    char *clean = xstrdup(text);
    text_scrub(clean, true);
    json_t *value = json_string(clean);
    free(clean);
    return value;
}

bool json_to_int(const json_t *value, int64_t *result) {
    if (json_is_integer(value)) {
        *result = json_integer_value(value);
        return true;
    }
    double real = json_real_value(value);
    if (json_is_string(value) ? !text_to_real(json_string_value(value), &real)
                              : !json_is_real(value))
        return false;
    if (real != floor(real) || fabs(real) >= 0x1p53)
        return false;
    *result = (int64_t)real;
    return true;
}

const char *json_get_string(const json_t *object, const char *key, const char *fallback) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

int64_t json_get_int(const json_t *object, const char *key, int64_t fallback) {
    int64_t value;
    return json_to_int(json_object_get(object, key), &value) ? value : fallback;
}

double json_get_real(const json_t *object, const char *key, double fallback) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : fallback;
}

bool json_get_bool(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

json_t *json_get_by_id(const json_t *object, int64_t id) {
    char key[24];
    snprintf(key, sizeof key, "%" PRId64, id);
    return json_object_get(object, key);
}

void json_set_by_id(json_t *object, int64_t id, json_t *value) {
    char key[24];
    snprintf(key, sizeof key, "%" PRId64, id);
    json_object_set_new(object, key, value);
}

bool json_agree(const json_t *left, const json_t *right, const char *key) {
    const json_t *first = json_object_get(left, key), *second = json_object_get(right, key);
    return first == second || json_equal(first, second);
}

json_t *json_pick(const json_t *object, const char *const *keys) {
    json_t *picked = json_object();
    for (; *keys; keys++)
        if (json_object_get(object, *keys))
            json_object_set(picked, *keys, json_object_get(object, *keys));
    return picked;
}

bool json_contains_text(const json_t *array, const char *text) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (text_equal(json_string_value(json_array_get(array, i)), text))
            return true;
    return false;
}

char *json_describe(const json_t *object) {
    struct text text = {0};
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        char *shown =
            json_is_string(value) ? xstrdup(json_string_value(value)) : json_compact(value);
        text_printf(&text, "%s%s=%s", text.length ? " " : "", key, shown);
        free(shown);
    }
    return text_take(&text);
}
