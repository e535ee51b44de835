#include "common/model/fields.h"

#include "common/base/json.h"
#include "common/kernel/kernel.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const json_t *fields_member(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

void fields_fail(struct fields *fields, const char *format, ...) {
    if (fields->failed)
        return;
    fields->failed = true;
    fields->error->kind = ERROR_INPUT;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fields->error->message, sizeof fields->error->message, format, arguments);
    va_end(arguments);
}

/* Leaves `*key` at the name that was found, or else at the first. */
static const json_t *find(const struct fields *fields, const char **key) {
    for (const char *name = *key; *name; name += strcspn(name, "|"), name += *name == '|') {
        const json_t *value = json_object_getn(fields->object, name, strcspn(name, "|"));
        if (value && !json_is_null(value)) {
            *key = name;
            return value;
        }
    }
    return NULL;
}

const json_t *fields_find(const struct fields *fields, const char *key) {
    return find(fields, &key);
}

const char *fields_text(const struct fields *fields, const char *key, const char *fallback) {
    const char *text = json_string_value(find(fields, &key));
    return text ? text : fallback;
}

int64_t fields_int(struct fields *fields, const char *key, int64_t fallback, int64_t least) {
    const json_t *value = find(fields, &key);
    int64_t number;
    if (!value)
        return fallback;
    size_t listed = fields->per_layer ? json_array_size(value) : 0;
    if (listed)
        value = json_array_get(value, fields->layer < listed ? fields->layer : listed - 1);
    if (json_to_int(value, &number) && number >= least && number <= MAX_DIMENSION)
        return number;
    char *written = json_compact(value);
    fields_fail(fields, "%.*s is %.60s, and must be an integer from %" PRId64 " to %d",
                (int)strcspn(key, "|"), key, written, least, MAX_DIMENSION);
    free(written);
    return 1;
}

int64_t fields_size(struct fields *fields, const char *key) {
    if (!fields_find(fields, key))
        fields_fail(fields, "%.*s is missing", (int)strcspn(key, "|"), key);
    return fields_int(fields, key, 1, 1);
}

bool fields_flag(struct fields *fields, const char *key, bool fallback) {
    const json_t *value = find(fields, &key);
    const char *word = json_string_value(value);
    int64_t number;
    if (!value)
        return fallback;
    if (json_is_boolean(value))
        return json_is_true(value);
    if (word && (!strcasecmp(word, "true") || !strcasecmp(word, "false")))
        return !strcasecmp(word, "true");
    if (json_to_int(value, &number) && (number == 0 || number == 1))
        return number;
    fields_fail(fields, "%.*s must be true or false", (int)strcspn(key, "|"), key);
    return fallback;
}

const json_t *fields_array(struct fields *fields, const char *key) {
    const json_t *value = find(fields, &key);
    if (!value || json_is_array(value))
        return value;
    fields_fail(fields, "%.*s must be a list", (int)strcspn(key, "|"), key);
    return NULL;
}
