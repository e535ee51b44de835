#include "common/kernel/row.h"
#include "common/base/text.h"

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

bool row_read(const struct row_type *type, const json_t *row, void *item, struct arena *arena) {
    size_t found = 0;
    for (const struct column *column = type->columns; column->name; column++) {
        json_t *value = json_object_get(row, column->name);
        if (value)
            read_member((char *)item + column->offset, column->type, value, arena);
        found += value != NULL;
    }
    return found == json_object_size(row);
}

void *rows_read(const struct row_type *type, const json_t *rows, struct arena *arena,
                size_t *count) {
    *count = json_array_size(rows);
    char *items = arena_array(arena, *count, type->size);
    for (size_t i = 0; i < *count; i++)
        row_read(type, json_array_get(rows, i), items + i * type->size, arena);
    return items;
}

/* NULL for a zero or a NULL pointer. */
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

json_t *row_json_with_nulls(const struct row_type *type, const void *item, const char *counts) {
    json_t *row = json_object();
    for (const struct column *column = type->columns; column->name; column++) {
        json_t *value = member_json((const char *)item + column->offset, column->type);
        if (!value)
            value = text_is_choice(column->name, counts) ? json_integer(0) : json_null();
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
