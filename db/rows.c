#include "db/rows.h"

#include <assert.h>

void *db_structs(struct db *db, const struct sql *sql, const struct row_type *type,
                 struct arena *arena, size_t *count, struct error *error) {
    json_t *rows = arena_json(arena, db_rows(db, sql, error));
    if (!rows)
        return NULL;
    *count = json_array_size(rows);
    char *items = arena_array(arena, *count, type->size);
    for (size_t i = 0; i < *count; i++) {
        bool known = row_read(type, json_array_get(rows, i), items + i * type->size, arena);
        assert(known);
    }
    return items;
}
