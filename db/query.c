#include "db/query.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "db/connection.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_VALUES = 64,
    COPY_CHUNK_BYTES = 1 << 20,
};

/* PostgreSQL's built-in types, whose numbers never change. */
enum {
    OID_BOOL = 16,
    OID_INT8 = 20,
    OID_INT2 = 21,
    OID_INT4 = 23,
    OID_TEXT = 25,
    OID_JSON = 114,
    OID_FLOAT4 = 700,
    OID_FLOAT8 = 701,
    OID_TIMESTAMPTZ = 1184,
    OID_NUMERIC = 1700,
    OID_JSONB = 3802,
};

struct sql_value sql_int(int64_t value) {
    return (struct sql_value){SQL_INT, false, {.integer = value}};
}

struct sql_value sql_id(int64_t value) {
    return (struct sql_value){SQL_INT, value == 0, {.integer = value}};
}

struct sql_value sql_real(double value) {
    return (struct sql_value){SQL_REAL, !isfinite(value), {.real = value}};
}

struct sql_value sql_bool(bool value) {
    return (struct sql_value){SQL_BOOL, false, {.integer = value}};
}

struct sql_value sql_text(const char *value) {
    return (struct sql_value){SQL_TEXT, !value, {.text = value}};
}

struct sql_value sql_json(const json_t *value) {
    return (struct sql_value){SQL_JSON, !value, {.json = value}};
}

static void add_value(struct text *out, const struct sql_value *value) {
    if (value->type == SQL_REAL) {
        text_printf(out, "%.17g", value->real);
    } else if (value->type == SQL_TEXT) {
        text_add(out, value->text, strlen(value->text));
    } else if (value->type == SQL_JSON) {
        char *json = json_compact(value->json);
        text_add(out, json, strlen(json));
        free(json);
    } else {
        text_printf(out, "%" PRId64, value->integer);
    }
}

static PGresult *execute(struct db *db, const struct sql *sql, struct error *error) {
    static const Oid oids[] = {[SQL_INT] = OID_INT8,
                               [SQL_REAL] = OID_FLOAT8,
                               [SQL_BOOL] = OID_BOOL,
                               [SQL_TEXT] = OID_TEXT,
                               [SQL_JSON] = OID_JSONB};
    PGconn *connection = db_connection(db, error);
    if (!connection)
        return NULL;
    Oid types[MAX_VALUES] = {0};
    char *texts[MAX_VALUES] = {0};
    int count = 0;
    for (const struct sql_value *value = sql->values; value->type != SQL_END; value++, count++) {
        assert(count < MAX_VALUES);
        types[count] = oids[value->type];
        if (!value->null) {
            struct text text = {0};
            add_value(&text, value);
            texts[count] = text_take(&text);
        }
    }
    bool sent = PQsendQueryParams(connection, sql->text, count, types, (const char *const *)texts,
                                  NULL, NULL, 0);
    for (int i = 0; i < count; i++)
        free(texts[i]);
    return db_result(db, sent, error);
}

bool db_change(struct db *db, const struct sql *sql, int64_t *count, struct error *error) {
    PGresult *result = execute(db, sql, error);
    if (!result)
        return false;
    *count = strtoll(PQcmdTuples(result), NULL, 10);
    PQclear(result);
    return true;
}

bool db_run(struct db *db, const struct sql *sql, struct error *error) {
    int64_t count;
    return db_change(db, sql, &count, error);
}

bool db_script(struct db *db, const char *script, struct error *error) {
    PGconn *connection = db_connection(db, error);
    PGresult *result = connection ? db_result(db, PQsendQuery(connection, script), error) : NULL;
    bool ok = result != NULL;
    PQclear(result);
    return ok;
}

static json_t *field(const PGresult *result, int row, int column) {
    if (PQgetisnull(result, row, column))
        return json_null();
    const char *text = PQgetvalue(result, row, column);
    json_t *value;
    switch (PQftype(result, column)) {
    case OID_BOOL:
        return json_boolean(text[0] == 't');
    case OID_INT2:
    case OID_INT4:
    case OID_INT8:
        return json_integer(strtoll(text, NULL, 10));
    case OID_NUMERIC:
        if (text[strspn(text, "-0123456789")] == '\0')
            return json_integer(strtoll(text, NULL, 10));
        __attribute__((fallthrough));
    case OID_FLOAT4:
    case OID_FLOAT8:
        value = json_real(strtod(text, NULL));
        break;
    case OID_JSON:
    case OID_JSONB:
        value = json_loads(text, JSON_DECODE_ANY, NULL);
        break;
    case OID_TIMESTAMPTZ:
        value = strlen(text) >= 19 ? json_sprintf("%.10sT%.8sZ", text, text + 11) : NULL;
        break;
    default:
        value = json_string(text);
    }
    return value ? value : json_null();
}

static json_t *collect(struct db *db, const struct sql *sql, bool objects, struct error *error) {
    PGresult *result = execute(db, sql, error);
    if (!result)
        return NULL;
    json_t *rows = json_array();
    for (int row = 0; row < PQntuples(result); row++) {
        json_t *item = objects ? json_object() : field(result, row, 0);
        for (int column = 0; objects && column < PQnfields(result); column++)
            json_object_set_new_nocheck(item, PQfname(result, column), field(result, row, column));
        json_array_append_new(rows, item);
    }
    PQclear(result);
    return rows;
}

static json_t *take_first(json_t *items) {
    if (!items)
        return NULL;
    json_t *first = json_array_size(items) ? json_incref(json_array_get(items, 0)) : json_null();
    json_decref(items);
    return first;
}

json_t *db_rows(struct db *db, const struct sql *sql, struct error *error) {
    return collect(db, sql, true, error);
}

json_t *db_row(struct db *db, const struct sql *sql, struct error *error) {
    return take_first(db_rows(db, sql, error));
}

json_t *db_column(struct db *db, const struct sql *sql, struct error *error) {
    return collect(db, sql, false, error);
}

json_t *db_value(struct db *db, const struct sql *sql, struct error *error) {
    return take_first(db_column(db, sql, error));
}

bool db_int(struct db *db, const struct sql *sql, int64_t *value, struct error *error) {
    json_t *first = db_value(db, sql, error);
    if (!first)
        return false;
    *value = json_is_true(first) ? 1 : json_integer_value(first);
    json_decref(first);
    return true;
}

static void add_escaped(struct text *rows, const char *text) {
    while (*text) {
        size_t plain = strcspn(text, "\\\t\n\r");
        text_add(rows, text, plain);
        text += plain;
        if (*text)
            text_printf(rows, "\\%03o", *text++);
    }
}

void db_copy_values(struct text *rows, const struct sql_value *values) {
    for (const struct sql_value *value = values; value->type != SQL_END; value++) {
        if (value->null) {
            text_add(rows, "\\N", 2);
        } else if (value->type == SQL_TEXT) {
            add_escaped(rows, value->text);
        } else if (value->type == SQL_JSON) {
            char *json = json_compact(value->json);
            add_escaped(rows, json);
            free(json);
        } else {
            add_value(rows, value);
        }
        text_add(rows, value[1].type == SQL_END ? "\n" : "\t", 1);
    }
}

bool db_copy(struct db *db, const char *statement, const struct text *rows, struct error *error) {
    if (rows->length == 0)
        return true;
    if (!db_script(db, statement, error))
        return false;
    PGconn *connection = db_connection(db, error);
    bool sent = true;
    for (size_t at = 0; sent && at < rows->length; at += COPY_CHUNK_BYTES) {
        size_t length = rows->length - at < COPY_CHUNK_BYTES ? rows->length - at : COPY_CHUNK_BYTES;
        sent = PQputCopyData(connection, rows->data + at, (int)length) == 1;
    }
    PGresult *result = db_result(db, sent && PQputCopyEnd(connection, NULL) == 1, error);
    bool ok = result != NULL;
    PQclear(result);
    return ok;
}
