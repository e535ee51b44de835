/* Reads the members of a config.json. Null counts as absent, and numbers may be in quotes. After
 * the first fault, reads give harmless values, so a caller checks `failed` once at the end. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>
#include <stdint.h>

struct fields {
    const json_t *object;
    struct error *error;
    bool failed;
    bool per_layer; /* a number may be a list with one for each layer, */
    size_t layer;   /* of which this one counts, or else the last */
};

/* NULL also for JSON null, and when `object` is no object. */
const json_t *fields_member(const json_t *object, const char *key);
void fields_fail(struct fields *fields, const char *format, ...) PRINTF_LIKE(2, 3);
/* Here and below, `key` may list the names that a member goes by ("a|b"); the first present counts.
 */
const json_t *fields_find(const struct fields *fields, const char *key);
/* `fallback` unless it is text. */
const char *fields_text(const struct fields *fields, const char *key, const char *fallback);
int64_t fields_int(struct fields *fields, const char *key, int64_t fallback, int64_t least);
/* Required, and at least 1. */
int64_t fields_size(struct fields *fields, const char *key);
bool fields_flag(struct fields *fields, const char *key, bool fallback);
/* NULL if absent. */
const json_t *fields_array(struct fields *fields, const char *key);
