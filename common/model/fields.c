#include "common/model/fields.h"

#include "common/base/json.h"
#include "common/kernel/kernel.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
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

int64_t fields_int(struct fields *fields, const char *key, int64_t fallback, int64_t least) {
    const json_t *value = fields_member(fields->object, key);
    int64_t number;
    if (!value)
        return fallback;
    if (json_to_int(value, &number) && number >= least && number <= MAX_DIMENSION)
        return number;
    char *written = json_compact(value);
    fields_fail(fields, "%s is %.60s, and must be an integer from %" PRId64 " to %d", key, written,
                least, MAX_DIMENSION);
    free(written);
    return 1;
}

int64_t fields_size(struct fields *fields, const char *key) {
    if (!fields_member(fields->object, key))
        fields_fail(fields, "%s is missing", key);
    return fields_int(fields, key, 1, 1);
}

bool fields_flag(struct fields *fields, const char *key, bool fallback) {
    const json_t *value = fields_member(fields->object, key);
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
    fields_fail(fields, "%s must be true or false", key);
    return fallback;
}

const json_t *fields_array(struct fields *fields, const char *key) {
    const json_t *value = fields_member(fields->object, key);
    if (!value || json_is_array(value))
        return value;
    fields_fail(fields, "%s must be a list", key);
    return NULL;
}
