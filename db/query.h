/* Running statements. Only this folder includes this header.
 *
 *     db_rows(db, SQL("SELECT id FROM cells WHERE batch = $1", sql_int(batch)), error)
 *
 * Values travel apart from the text, typed bigint, double precision, boolean, text or jsonb. */
#pragma once

#include "common/base/text.h"
#include "db/db.h"

#include <jansson.h>

enum sql_type {
    SQL_END,
    SQL_INT,
    SQL_REAL,
    SQL_BOOL,
    SQL_TEXT,
    SQL_JSON,
};

struct sql_value {
    enum sql_type type;
    bool null;
    union {
        int64_t integer;
        double real;
        const char *text;
        const json_t *json;
    };
};

struct sql {
    const char *text;
    const struct sql_value *values;
};

#define SQL(text, ...)                                                                             \
    (&(const struct sql){(text), (const struct sql_value[]){__VA_ARGS__ __VA_OPT__(, ){SQL_END}}})

/* Texts and JSON are borrowed. A NULL pointer, a real that is not finite, and 0 in `sql_id`
 * are SQL's NULL. */
struct sql_value sql_int(int64_t value);
struct sql_value sql_id(int64_t value);
struct sql_value sql_real(double value);
struct sql_value sql_bool(bool value);
struct sql_value sql_text(const char *value);
struct sql_value sql_json(const json_t *value);

MUST_CHECK bool db_run(struct db *db, const struct sql *sql, struct error *error);
/* Also counts the rows that the statement changed. */
MUST_CHECK bool db_change(struct db *db, const struct sql *sql, int64_t *count,
                          struct error *error);
/* Several statements without values. */
MUST_CHECK bool db_script(struct db *db, const char *script, struct error *error);

/* A new array with one object a row. Numbers, booleans, json and NULL keep their kind, a
 * timestamptz is "2026-01-31T09:30:00Z", and the rest is text (wrap arrays in to_jsonb).
 * jsonb does not keep the order of an object's keys; json does. */
json_t *db_rows(struct db *db, const struct sql *sql, struct error *error);
/* The first row as a new object, or JSON null when there is none. */
json_t *db_row(struct db *db, const struct sql *sql, struct error *error);
/* A new array of each row's first column. */
json_t *db_column(struct db *db, const struct sql *sql, struct error *error);
/* The first column of the first row, or JSON null. */
json_t *db_value(struct db *db, const struct sql *sql, struct error *error);
/* The same as an integer; a boolean gives 0 or 1, and NULL or no row gives 0. */
MUST_CHECK bool db_int(struct db *db, const struct sql *sql, int64_t *value, struct error *error);

/* Appends one row to the data of a COPY. A real[] is text such as "{1.5,2}". */
#define db_copy_row(rows, ...)                                                                     \
    db_copy_values((rows), (const struct sql_value[]){__VA_ARGS__, {SQL_END}})
void db_copy_values(struct text *rows, const struct sql_value *values);
/* `statement` is "COPY table (columns) FROM STDIN". */
MUST_CHECK bool db_copy(struct db *db, const char *statement, const struct text *rows,
                        struct error *error);
