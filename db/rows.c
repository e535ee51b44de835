#include "db/rows.h"

#include <assert.h>

static void read_member(void *member, enum column_type type, json_t *value, struct arena *arena) {
    switch (type) {
    case COLUMN_INT:
        *(int64_t *)member = json_integer_value(value);
        break;
    case COLUMN_REAL:
        *(double *)member = json_number_value(value);
        break;
    case COLUMN_BOOL:
        *(bool *)member = json_is_true(value);
        break;
    case COLUMN_TEXT:
        *(const char **)member = json_string_value(value);
        break;
    case COLUMN_JSON:
        *(json_t **)member = json_is_null(value) ? NULL : value;
        break;
    case COLUMN_CONFIG: {
        struct config *config = config_new(value);
        *(struct config **)member = config_keep(arena, config);
        config_unref(config);
    }
    }
}

void *db_structs(struct db *db, const struct sql *sql, const struct row_type *type,
                 struct arena *arena, size_t *count, struct error *error) {
    json_t *rows = arena_json(arena, db_rows(db, sql, error)), *row, *value;
    if (!rows)
        return NULL;
    *count = json_array_size(rows);
    char *items = arena_array(arena, *count, type->size);
    size_t index;
    const char *name;
    json_array_foreach (rows, index, row) {
        json_object_foreach (row, name, value) {
            const struct column *column = type->columns;
            while (column->name && !text_equal(column->name, name))
                column++;
            assert(column->name);
            read_member(items + index * type->size + column->offset, column->type, value, arena);
        }
    }
    return items;
}

/* NULL for SQL's NULL. */
static json_t *member_json(const void *member, enum column_type type) {
    switch (type) {
    case COLUMN_INT:
        return *(int64_t *)member ? json_integer(*(int64_t *)member) : NULL;
    case COLUMN_REAL:
        return *(double *)member != 0 ? json_real(*(double *)member) : NULL;
    case COLUMN_BOOL:
        return json_boolean(*(bool *)member);
    case COLUMN_TEXT:
        return json_string(*(const char **)member);
    case COLUMN_JSON:
        return json_incref(*(json_t **)member);
    case COLUMN_CONFIG: {
        const struct config *config = *(struct config **)member;
        return config ? json_incref(config->values) : NULL;
    }
    }
    return NULL;
}

json_t *row_json(const struct row_type *type, const void *item) {
    json_t *row = json_object();
    for (const struct column *column = type->columns; column->name; column++) {
        json_t *value = member_json((const char *)item + column->offset, column->type);
        if (value)
            json_object_set_new(row, column->name, value);
    }
    return row;
}

json_t *rows_json(const struct row_type *type, const void *items, size_t count) {
    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(rows, row_json(type, (const char *)items + i * type->size));
    return rows;
}
