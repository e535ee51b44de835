/* Jansson with the project's limits, and accessors that accept NULL. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>
#include <stdint.h>

enum {
    JSON_MAX_FILE_BYTES = 16 << 20,
    JSON_MAX_DEPTH = 64,
};

/* Parsing gives a new reference, or NULL and ERROR_INPUT with the line of the fault. */
json_t *json_parse(const char *bytes, size_t length, struct error *error);
/* The memory that parsing so many bytes may take: 32 MiB and 12 times their length. Without this
 * limit, a list of empty objects takes 80 times. */
size_t json_room(size_t length);
/* For texts that share one limit: takes what this one needs from `room`. */
json_t *json_parse_within(const char *bytes, size_t length, size_t *room, struct error *error);
/* Reads a file in any encoding of `file_read_text`. */
json_t *json_read_file(const char *path, struct error *error);
MUST_CHECK bool json_write_file(const json_t *value, const char *path, struct error *error);
/* Compact, keys in their order. The caller frees. */
char *json_compact(const json_t *value);
/* Compact with sorted keys: equal values give equal text. The caller frees. */
char *json_canonical(const json_t *value);
/* Indented, on stdout. */
void json_print(const json_t *value);
/* A JSON string from any bytes: see `text_scrub`. NULL gives JSON null. */
json_t *json_text(const char *text);

/* An integer as people write it: 128, 128.0 or "128". */
MUST_CHECK bool json_to_int(const json_t *value, int64_t *result);

/* A missing, null or mistyped member gives the fallback. */
const char *json_get_string(const json_t *object, const char *key, const char *fallback);
int64_t json_get_int(const json_t *object, const char *key, int64_t fallback);
double json_get_real(const json_t *object, const char *key, double fallback);
bool json_get_bool(const json_t *object, const char *key);

/* An object's member whose key is a number's digits. Setting takes over `value`. */
json_t *json_get_by_id(const json_t *object, int64_t id);
void json_set_by_id(json_t *object, int64_t id, json_t *value);
/* Whether two objects have equal members under `key`, or neither has one. */
bool json_agree(const json_t *left, const json_t *right, const char *key);
/* A new object with those of `keys`, which end with NULL, that `object` has. */
json_t *json_pick(const json_t *object, const char *const *keys);

bool json_contains_text(const json_t *array, const char *text);

/* A flat object as "N=576 K=2048 dtype=bfloat16". The caller frees. */
char *json_describe(const json_t *object);
