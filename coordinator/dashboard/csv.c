#include "coordinator/dashboard/csv.h"

#include "common/base/memory.h"
#include "coordinator/dashboard/reply.h"

#include <stdlib.h>

/* A new array of [member] and [member, key], in the order of first appearance. */
static json_t *find_columns(const json_t *rows) {
    json_t *members = json_object(), *columns = json_array(), *row, *value, *keys, *inner;
    const char *member, *key;
    size_t index;
    json_array_foreach (rows, index, row) {
        json_object_foreach (row, member, value) {
            if (!(keys = json_object_get(members, member)))
                json_object_set_new(members, member, keys = json_object());
            json_object_update_missing(keys, value);
        }
    }
    json_object_foreach (members, member, keys) {
        if (json_object_size(keys) == 0)
            json_array_append_new(columns, json_pack("[s]", member));
        json_object_foreach (keys, key, inner)
            json_array_append_new(columns, json_pack("[ss]", member, key));
    }
    json_decref(members);
    return columns;
}

static void add_value(struct text *csv, const json_t *value) {
    if (json_is_string(value)) {
        text_add_csv_field(csv, json_string_value(value));
    } else if (value && !json_is_null(value)) {
        struct text json = {0};
        reply_add_json(&json, value);
        text_add_csv_field(csv, json.data);
        text_free(&json);
    }
}

/* Without a row, the header. */
static void add_line(struct text *csv, const json_t *columns, const json_t *row) {
    size_t index;
    json_t *column;
    json_array_foreach (columns, index, column) {
        const char *member = json_string_value(json_array_get(column, 0));
        const char *key = json_string_value(json_array_get(column, 1));
        if (index > 0)
            text_add(csv, ",", 1);
        if (row) {
            const json_t *value = json_object_get(row, member);
            add_value(csv, key ? json_object_get(value, key) : value);
        } else {
            char *heading = key ? xasprintf("%s.%s", member, key) : xstrdup(member);
            text_add_csv_field(csv, heading);
            free(heading);
        }
    }
    text_add(csv, "\r\n", 2);
}

void csv_add_rows(struct text *csv, const json_t *rows) {
    json_t *columns = find_columns(rows), *row;
    if (json_array_size(rows) > 0)
        add_line(csv, columns, NULL);
    size_t index;
    json_array_foreach (rows, index, row)
        add_line(csv, columns, row);
    json_decref(columns);
}
