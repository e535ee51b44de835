#include "cli/export/choices.h"

#include "cli/export/advice.h"
#include "cli/say.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/table.h"

#include <math.h>
#include <stdlib.h>

/* The caller frees. */
static char *label_of(const struct release_entry *entry) {
    const json_t *choice = entry->config->values;
    return xasprintf("%s%s%s", json_get_string(choice, "implementation", ""),
                     json_get_int(choice, "pad", 0) ? ", padded" : "",
                     json_get_int(choice, "graphs_only", 0) ? ", in graphs" : "");
}

static void add_row(struct table *table, const struct release_shape *shape, const char *label) {
    struct text sizes = {0};
    double least = INFINITY, most = 0;
    for (size_t i = 0; i < shape->entry_count; i++) {
        const struct release_entry *entry = &shape->entries[i];
        g_autofree char *own = label_of(entry);
        if (!entry->in_file || !text_equal(own, label))
            continue;
        text_printf(&sizes, "%s%lld", sizes.length ? "," : "", (long long)entry->batch);
        least = fmin(least, figure_ratios(entry).speedup);
        most = fmax(most, figure_ratios(entry).speedup);
    }
    table_cell(table, "%s", shape->label);
    table_cell(table, "%s", label);
    if (round(100 * least) == round(100 * most))
        table_cell(table, "%.2fx", most);
    else
        table_cell(table, "%.2f-%.2fx", least, most);
    table_cell(table, "%s", sizes.data);
    text_free(&sizes);
}

static void add_shape(struct table *table, const struct release_shape *shape) {
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    g_hash_table_add(seen, xstrdup("stock"));
    for (size_t i = 0; i < shape->entry_count; i++) {
        char *label = shape->entries[i].in_file ? label_of(&shape->entries[i]) : NULL;
        if (label && g_hash_table_add(seen, label))
            add_row(table, shape, label);
    }
    if (g_hash_table_size(seen) == 1)
        add_row(table, shape, "stock");
}

void choices_print(const struct selection *selection) {
    struct table *table = NULL;
    json_t *dropped = json_object(), *reason;
    for (size_t i = 0; i < selection->shape_count; i++) {
        const struct release_shape *shape = selection->shapes[i];
        if (!layout_find(shape->file->layout)->in_plugin)
            continue;
        table = table ? table : table_new("shape|the plugin runs|>against stock|at batch sizes");
        add_shape(table, shape);
        json_object_update_missing(dropped, json_object_get(shape->file->notes, "dropped"));
    }
    const char *name;
    if (table) {
        table_finish(table, stdout);
        say("Stock runs every other size.%s", json_object_size(dropped) ? " Not raced:" : "");
        json_object_foreach (dropped, name, reason)
            say("  %s: %s", name, json_is_string(reason) ? json_string_value(reason) : "");
        putchar('\n');
    }
    json_decref(dropped);
}
