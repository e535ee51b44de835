/* Jansson with the project's limits, and accessors that accept NULL. */
#pragma once

#include "common/error.h"

#include <jansson.h>
#include <stdint.h>

enum {
    JSON_MAX_FILE_BYTES = 16 << 20,
    JSON_MAX_DEPTH = 64,
};

/* Parsing gives a new reference, or NULL and ERROR_INPUT with the line of the fault. */
json_t *json_parse(const char *bytes, size_t length, struct error *error);
/* Reads a file in any encoding of `file_read_text`. */
json_t *json_read_file(const char *path, struct error *error);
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

/* A flat object as "N=576 K=2048 dtype=bfloat16". The caller frees. */
char *json_describe(const json_t *object);
