#include "coordinator/replay/builder.h"

#include "common/base/json.h"
#include "common/base/memory.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct column {
    char *name;
    json_t *spellings; /* {text: its place in `values`} */
    json_t *values;    /* in order of appearance */
    uint8_t ranks[SPACE_MAX_VALUES];
};

struct draft_cell {
    struct landscape_cell cell;
    uint8_t (*places)[SPACE_MAX_PARAMETERS]; /* by row and column */
    size_t place_count;
};

struct builder {
    struct column columns[SPACE_MAX_PARAMETERS]; /* by name */
    size_t column_count;
    size_t column_of[SPACE_MAX_PARAMETERS]; /* for the current file's parameters */
    struct draft_cell *cells;
    size_t cell_count;
    size_t last_cell;
};

enum {
    MAX_CELLS = 20000
};

struct builder *builder_new(void) {
    return xcalloc(1, sizeof(struct builder));
}

void builder_free(struct builder *builder) {
    if (!builder)
        return;
    for (size_t i = 0; i < builder->column_count; i++) {
        free(builder->columns[i].name);
        json_decref(builder->columns[i].spellings);
        json_decref(builder->columns[i].values);
    }
    for (size_t i = 0; i < builder->cell_count; i++) {
        free(builder->cells[i].cell.rows);
        free(builder->cells[i].places);
    }
    free(builder->cells);
    free(builder);
}

bool builder_begin(struct builder *builder, const char *const *names, size_t count,
                   struct error *error) {
    if (count == 0 || count > SPACE_MAX_PARAMETERS)
        return error_set(error, ERROR_INPUT, "has %zu parameters; a landscape needs 1 to %d", count,
                         SPACE_MAX_PARAMETERS);
    for (size_t i = 0; i < count; i++) {
        if (!*names[i])
            return error_set(error, ERROR_INPUT, "parameter %zu has no name", i + 1);
        builder->column_of[i] = 0;
        for (size_t j = 0; j < count; j++) {
            if (j != i && text_equal(names[i], names[j]))
                return error_set(error, ERROR_INPUT, "names the parameter %s twice", names[i]);
            builder->column_of[i] += strcmp(names[j], names[i]) < 0;
        }
    }
    if (!builder->column_count) {
        builder->column_count = count;
        for (size_t i = 0; i < count; i++)
            builder->columns[builder->column_of[i]] =
                (struct column){xstrdup(names[i]), json_object(), json_array()};
    }
    for (size_t i = 0; i < count; i++)
        if (count != builder->column_count ||
            !text_equal(names[i], builder->columns[builder->column_of[i]].name))
            return error_set(error, ERROR_INPUT, "has other parameters than the first file");
    return true;
}

static json_t *parse_value(const char *text) {
    int64_t integer;
    double real;
    if (text_to_int(text, &integer))
        return json_integer(integer);
    if (text_to_real(text, &real) && real == floor(real) && fabs(real) < 0x1p53)
        return json_integer((json_int_t)real);
    return json_text(text);
}

static bool place_value(struct column *column, const char *text, uint8_t *place,
                        struct error *error) {
    const json_t *known = json_object_get(column->spellings, text);
    if (known) {
        *place = (uint8_t)json_integer_value(known);
        return true;
    }
    if (!*text)
        return error_set(error, ERROR_INPUT, "%s has no value", column->name);
    json_t *value = parse_value(text);
    size_t index = 0, count = json_array_size(column->values);
    while (index < count && !json_equal(value, json_array_get(column->values, index)))
        index++;
    if (index == count)
        json_array_append(column->values, value);
    json_decref(value);
    if (index >= SPACE_MAX_VALUES)
        return error_set(error, ERROR_INPUT, "%s has more than %d values", column->name,
                         SPACE_MAX_VALUES);
    json_object_set_new(column->spellings, text, json_integer((json_int_t)index));
    *place = (uint8_t)index;
    return true;
}

static struct draft_cell *cell_for(struct builder *builder, const int64_t shape[3]) {
    for (size_t i = 0; i < builder->cell_count; i++) {
        size_t index = (builder->last_cell + i) % builder->cell_count;
        const struct landscape_cell *cell = &builder->cells[index].cell;
        if (cell->n == shape[0] && cell->k == shape[1] && cell->m == shape[2]) {
            builder->last_cell = index;
            return &builder->cells[index];
        }
    }
    if (builder->cell_count == MAX_CELLS)
        return NULL;
    builder->last_cell = builder->cell_count;
    struct draft_cell *draft = ARRAY_APPEND(builder->cells, builder->cell_count);
    draft->cell = (struct landscape_cell){.n = shape[0], .k = shape[1], .m = shape[2]};
    return draft;
}

bool builder_add(struct builder *builder, const int64_t shape[3], size_t binary,
                 const char *const *values, const struct landscape_row *row, struct error *error) {
    struct draft_cell *draft = cell_for(builder, shape);
    if (!draft)
        return error_set(error, ERROR_INPUT, "has more than %d cells", MAX_CELLS);
    if (draft->cell.row_count && draft->cell.group != binary)
        return error_set(error, ERROR_INPUT, "names two binaries for one cell");
    draft->cell.group = binary;
    *ARRAY_APPEND(draft->cell.rows, draft->cell.row_count) = *row;
    uint8_t *places = *ARRAY_APPEND(draft->places, draft->place_count);
    for (size_t i = 0; i < builder->column_count; i++) {
        size_t column = builder->column_of[i];
        if (!place_value(&builder->columns[column], values[i], &places[column], error))
            return false;
    }
    return true;
}

static bool value_precedes(const json_t *left, const json_t *right) {
    if (json_is_integer(left) != json_is_integer(right))
        return json_is_integer(left);
    if (json_is_integer(left))
        return json_integer_value(left) < json_integer_value(right);
    return strcmp(json_string_value(left), json_string_value(right)) < 0;
}

/* Sorted, so that the order of columns and rows cannot change a replay. */
static struct space *make_space(struct builder *builder, struct error *error) {
    json_t *definition = json_object();
    for (size_t i = 0; i < builder->column_count; i++) {
        struct column *column = &builder->columns[i];
        json_t *sorted = json_copy(column->values), *value, *other;
        size_t place, other_place;
        json_array_foreach (column->values, place, value) {
            json_array_foreach (column->values, other_place, other)
                column->ranks[place] += value_precedes(other, value);
            json_array_set(sorted, column->ranks[place], value);
        }
        json_object_set_new(definition, column->name, sorted);
    }
    struct space *space = space_new(definition, error);
    json_decref(definition);
    return space;
}

static int compare_rows(const void *left, const void *right) {
    const struct landscape_row *a = left, *b = right;
    return (a->config > b->config) - (a->config < b->config);
}

static int compare_cells(const void *left, const void *right) {
    const struct landscape_cell *a = left, *b = right;
    if (a->n != b->n)
        return a->n < b->n ? -1 : 1;
    if (a->k != b->k)
        return a->k < b->k ? -1 : 1;
    return (a->m > b->m) - (a->m < b->m);
}

static bool refuse_repeat(const struct space *space, const struct landscape_cell *cell,
                          uint64_t config, struct error *error) {
    json_t *values = space_config_to_json(space, config);
    char *text = json_describe(values);
    error_set(error, ERROR_INPUT, "the config %s is recorded twice", text);
    free(text);
    json_decref(values);
    if (cell->m)
        error_prefix(error, "N=%" PRId64 " K=%" PRId64 " M=%" PRId64, cell->n, cell->k, cell->m);
    return false;
}

static bool number_rows(const struct builder *builder, const struct space *space,
                        struct draft_cell *draft, struct error *error) {
    struct landscape_cell *cell = &draft->cell;
    for (size_t i = 0; i < cell->row_count; i++) {
        struct landscape_row *row = &cell->rows[i];
        row->config = 0;
        for (size_t j = 0; j < builder->column_count; j++)
            row->config +=
                builder->columns[j].ranks[draft->places[i][j]] * space->parameters[j].stride;
        if (row->status == TRIAL_OK && (cell->best_us == 0 || row->true_us < cell->best_us))
            cell->best_us = row->true_us;
    }
    qsort(cell->rows, cell->row_count, sizeof *cell->rows, compare_rows);
    for (size_t i = 1; i < cell->row_count; i++)
        if (cell->rows[i].config == cell->rows[i - 1].config)
            return refuse_repeat(space, cell, cell->rows[i].config, error);
    return true;
}

/* The format's rule: a binary is a config, a class of M, and whether K / 128 divides by 16. */
static void number_cells(struct landscape *landscape) {
    size_t *kinds = NULL; /* by group */
    qsort(landscape->cells, landscape->cell_count, sizeof *landscape->cells, compare_cells);
    for (size_t i = 0; i < landscape->cell_count; i++) {
        struct landscape_cell *cell = &landscape->cells[i];
        if (i == 0 || cell->n != cell[-1].n || cell->k != cell[-1].k)
            landscape->problem_count++;
        cell->problem = landscape->problem_count - 1;
        size_t batch_class = cell->m == 1 ? 0 : cell->m % 16 == 0 ? 1 : 2;
        size_t kind = cell->group ? cell->group
                                  : SIZE_MAX - 2 * batch_class - ((cell->k + 127) / 128 % 16 == 0);
        for (cell->group = 0; cell->group < landscape->group_count && kinds[cell->group] != kind;)
            cell->group++;
        if (cell->group == landscape->group_count)
            *ARRAY_APPEND(kinds, landscape->group_count) = kind;
    }
    free(kinds);
}

struct landscape *builder_finish(struct builder *builder, struct error *error) {
    struct landscape *landscape = xcalloc(1, sizeof *landscape);
    landscape->cells = xcalloc(builder->cell_count, sizeof *landscape->cells);
    landscape->space = make_space(builder, error);
    bool ok = landscape->space != NULL;
    for (size_t i = 0; ok && i < builder->cell_count; i++) {
        struct draft_cell *draft = &builder->cells[i];
        ok = number_rows(builder, landscape->space, draft, error);
        landscape->cells[landscape->cell_count++] = draft->cell;
        draft->cell.rows = NULL;
    }
    if (!ok) {
        landscape_free(landscape);
        return NULL;
    }
    number_cells(landscape);
    return landscape;
}
