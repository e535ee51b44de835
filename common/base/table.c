#include "common/base/table.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_COLUMNS = 32
};

struct table {
    size_t column_count;
    size_t widths[MAX_COLUMNS];
    bool right_aligned[MAX_COLUMNS];
    char **cells;
    size_t cell_count;
};

static size_t width_of(const char *text) {
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

struct table *table_new(const char *headings) {
    struct table *table = xcalloc(1, sizeof *table);
    table->column_count = 1;
    for (const char *at = headings; *at; at++)
        table->column_count += *at == '|';
    assert(table->column_count <= MAX_COLUMNS);
    for (size_t column = 0; column < table->column_count; column++) {
        table->right_aligned[column] = *headings == '>';
        headings += table->right_aligned[column];
        size_t length = strcspn(headings, "|");
        table_cell(table, "%.*s", (int)length, headings);
        headings += length + 1;
    }
    return table;
}

void table_cell(struct table *table, const char *format, ...) {
    char cell[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cell, sizeof cell, format, arguments);
    va_end(arguments);
    text_scrub(cell, false);

    size_t *width = &table->widths[table->cell_count % table->column_count];
    if (width_of(cell) > *width)
        *width = width_of(cell);
    *ARRAY_APPEND(table->cells, table->cell_count) = xstrdup(cell);
}

void table_finish(struct table *table, FILE *stream) {
    struct text line = {0};
    for (size_t i = 0; i < table->cell_count; i++) {
        size_t column = i % table->column_count;
        int padding = (int)(table->widths[column] - width_of(table->cells[i]));
        int before = table->right_aligned[column] ? padding : 0;
        text_printf(&line, "%*s%s%*s", before, "", table->cells[i], padding - before + 2, "");
        free(table->cells[i]);
        if (column + 1 < table->column_count && i + 1 < table->cell_count)
            continue;
        while (line.length && line.data[line.length - 1] == ' ')
            line.length--;
        fprintf(stream, "%.*s\n", (int)line.length, line.data);
        line.length = 0;
    }
    text_free(&line);
    free(table->cells);
    free(table);
}
