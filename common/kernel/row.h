/* Rows of the database and objects on the wire, as structs. One table names a struct's members, for
 * reading and for writing:
 *
 *     #define ROW struct stored_cell
 *     static const struct row_type CELL = ROW_TYPE(COLUMN(id), COLUMN(batch));
 *     #undef ROW
 *
 * A null or absent value is a zero or a NULL pointer, in both directions. */
#pragma once

#include "common/kernel/config.h"

#include <stdbool.h>
#include <stdint.h>

enum column_type {
    COLUMN_INT,
    COLUMN_REAL,
    COLUMN_BOOL,
    COLUMN_TEXT,
    COLUMN_JSON,
    COLUMN_CONFIG,
};

struct column {
    const char *name;
    size_t offset;
    enum column_type type;
};

struct row_type {
    size_t size;
    const struct column *columns;
};

/* clang-format off */
#define COLUMN(member) COLUMN_AS(#member, member)
#define COLUMN_AS(name, member)                                                                    \
    {name, offsetof(ROW, member), _Generic(((ROW *)0)->member,                                     \
        int64_t: COLUMN_INT, double: COLUMN_REAL, bool: COLUMN_BOOL, const char *: COLUMN_TEXT,    \
        json_t *: COLUMN_JSON, struct config *: COLUMN_CONFIG)}
#define ROW_TYPE(...) {sizeof(ROW), (const struct column[]){__VA_ARGS__, {0}}}
/* clang-format on */

/* Sets the members that `row` has a key for, and returns whether each key had a member. Texts and
 * JSON are borrowed from `row`, and `arena` owns the configs. */
bool row_read(const struct row_type *type, const json_t *row, void *item, struct arena *arena);
/* An array with a struct for each of `rows`, which `arena` owns. */
void *rows_read(const struct row_type *type, const json_t *rows, struct arena *arena,
                size_t *count);

/* A new object, without the members that are zero or NULL. */
json_t *row_json(const struct row_type *type, const void *item);
/* The same with those as null, or as 0 if `counts` ("a|b") names them. */
json_t *row_json_with_nulls(const struct row_type *type, const void *item, const char *counts);
/* A new array of `row_json`. */
json_t *rows_json(const struct row_type *type, const void *items, size_t count);
