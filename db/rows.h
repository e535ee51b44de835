/* Rows as structs. One table names a struct's members, for reading and for writing:
 *
 *     #define ROW struct stored_cell
 *     static const struct row_type CELL = ROW_TYPE(COLUMN(id), COLUMN(batch));
 *     #undef ROW
 *
 * SQL's NULL is a zero or a NULL pointer, in both directions. Only this folder includes this. */
#pragma once

#include "common/kernel/config.h"
#include "db/query.h"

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
#define COLUMN(member)                                                                             \
    {#member, offsetof(ROW, member), _Generic(((ROW *)0)->member,                                  \
        int64_t: COLUMN_INT, double: COLUMN_REAL, bool: COLUMN_BOOL, const char *: COLUMN_TEXT,    \
        json_t *: COLUMN_JSON, struct config *: COLUMN_CONFIG)}
#define ROW_TYPE(...) {sizeof(ROW), (const struct column[]){__VA_ARGS__, {0}}}
/* clang-format on */

/* An array of a struct for each row, which `arena` owns with all that they point to, or NULL on
 * failure. Every column must have a member of its name. Other members are zero. */
void *db_structs(struct db *db, const struct sql *sql, const struct row_type *type,
                 struct arena *arena, size_t *count, struct error *error);
/* A new object for jsonb_populate_record. Texts must be UTF-8. */
json_t *row_json(const struct row_type *type, const void *item);
/* A new array for jsonb_to_recordset. */
json_t *rows_json(const struct row_type *type, const void *items, size_t count);
