#include "db/dashboard/queries.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/resource.h"
#include "db/query.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

extern const struct resource db_dashboard_files[];

enum {
    MAX_PLACEHOLDERS = 32
};

struct statement {
    const json_t *arguments;
    struct text text;
    const json_t *bound[MAX_PLACEHOLDERS];
    struct sql_value values[MAX_PLACEHOLDERS + 1];
    size_t count;
};

static const char *file_text(const char *name) {
    char *file_name = xasprintf("%s.sql", name);
    const struct resource *file = db_dashboard_files;
    while (file->name && !text_equal(file->name, file_name))
        file++;
    free(file_name);
    assert(file->name);
    return file->bytes;
}

static void add_placeholder(struct statement *statement, const json_t *value) {
    size_t index = 0;
    while (index < statement->count && statement->bound[index] != value)
        index++;
    if (index == statement->count) {
        assert(index < MAX_PLACEHOLDERS);
        statement->bound[statement->count++] = value;
        statement->values[index] = json_is_integer(value)  ? sql_int(json_integer_value(value))
                                   : json_is_object(value) ? sql_json(value)
                                                           : sql_text(json_string_value(value));
    }
    text_printf(&statement->text, "$%zu", index + 1);
}

/* Adds one statement of a file, and returns the next, or NULL. */
static const char *add_statement(struct statement *statement, const char *source) {
    const char *at = source;
    while (*at && *at != ';') {
        if (text_starts_with(at, "--")) {
            at += strcspn(at, "\n");
        } else if (text_starts_with(at, "::")) {
            text_add(&statement->text, at, 2);
            at += 2;
        } else if ((*at == ':' || *at == '@') && islower((unsigned char)at[1])) {
            size_t length = strspn(at + 1, "abcdefghijklmnopqrstuvwxyz_");
            char *name = xasprintf("%.*s", (int)length, at + 1);
            if (*at == ':') {
                add_placeholder(statement, json_object_get(statement->arguments, name));
            } else {
                text_printf(&statement->text, "(");
                add_statement(statement, file_text(name));
                text_printf(&statement->text, ")");
            }
            free(name);
            at += 1 + length;
        } else {
            text_add(&statement->text, at++, 1);
        }
    }
    return *at ? at + 1 : NULL;
}

static json_t *finish(struct db *db, struct statement *statement, struct error *error) {
    json_t *rows = db_rows(db, &(struct sql){statement->text.data, statement->values}, error);
    text_free(&statement->text);
    return rows;
}

json_t *db_dashboard_rows(struct db *db, const char *name, const json_t *arguments,
                          struct error *error) {
    struct statement statement = {.arguments = arguments};
    add_statement(&statement, file_text(name));
    return finish(db, &statement, error);
}

static bool pages_itself(const char *name) {
    return strstr(file_text(name), ":limit");
}

static json_t *page_items(struct db *db, const char *name, const json_t *arguments,
                          struct error *error) {
    struct statement statement = {.arguments = arguments};
    bool own = pages_itself(name);
    add_statement(&statement, own ? "SELECT * FROM ("
                                  : "SELECT * FROM (SELECT *, count(*) OVER () AS total FROM (");
    const char *details = add_statement(&statement, file_text(name));
    add_statement(&statement, own ? ") page" : ") every_row LIMIT :limit OFFSET :offset) page");
    if (details) {
        /* OFFSET keeps the planner from merging the two, so the page's order stays. */
        add_statement(&statement, ", LATERAL (");
        add_statement(&statement, details);
        add_statement(&statement, " OFFSET 0) details");
    }
    return finish(db, &statement, error);
}

static bool count_rows(struct db *db, const char *name, const json_t *arguments, json_int_t *total,
                       struct error *error) {
    json_t *first = json_copy((json_t *)arguments);
    json_object_update_new(first, json_pack("{si si}", "limit", 1, "offset", 0));
    json_t *rows = page_items(db, name, first, error);
    bool ok = rows != NULL;
    *total = json_get_int(json_array_get(rows, 0), "total", 0);
    json_decref(rows);
    json_decref(first);
    return ok;
}

json_t *db_dashboard_page(struct db *db, const char *name, const json_t *arguments,
                          struct error *error) {
    json_t *items = page_items(db, name, arguments, error);
    if (!items)
        return NULL;
    json_int_t limit = json_get_int(arguments, "limit", 0);
    json_int_t offset = json_get_int(arguments, "offset", 0);
    json_int_t total = json_get_int(json_array_get(items, 0), "total", 0);
    for (size_t i = 0; i < json_array_size(items); i++)
        json_object_del(json_array_get(items, i), "total");
    /* A page beyond the end has no row to carry the total. */
    if (total == 0 && offset > 0 && !count_rows(db, name, arguments, &total, error)) {
        json_decref(items);
        return NULL;
    }
    return json_pack("{sI sI sI so}", "total", total, "limit", limit, "offset", offset, "items",
                     items);
}
