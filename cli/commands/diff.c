#include "cli/command.h"
#include "cli/export/figures.h"
#include "cli/export/selection.h"
#include "common/base/json.h"
#include "common/base/table.h"

#include <stdlib.h>

static void add_value(struct text *text, const json_t *value) {
    char *shown = json_compact(value);
    text_printf(text, "%s",
                !value                  ? "-"
                : json_is_string(value) ? json_string_value(value)
                                        : shown);
    free(shown);
}

/* Only the settings that differ. */
static void add_settings(struct table *table, const json_t *before, const json_t *after) {
    json_t *keys = json_object(), *unused;
    json_object_update(keys, (json_t *)after);
    json_object_update(keys, (json_t *)before);
    struct text text = {0};
    const char *key;
    json_object_foreach (keys, key, unused) {
        const json_t *old = json_object_get(before, key), *new = json_object_get(after, key);
        if (json_equal(old, new))
            continue;
        text_printf(&text, "%s%s=", text.length ? " " : "", key);
        add_value(&text, before ? old : new);
        if (before && after) {
            text_printf(&text, "->");
            add_value(&text, new);
        }
    }
    table_cell(table, "%s", text.data ? text.data : "");
    text_free(&text);
    json_decref(keys);
}

static void add_time(struct table *table, const json_t *side) {
    char buffer[FIGURE_SIZE];
    bool imported = json_is_object(side) && !json_get_bool(side, "measured");
    table_cell(table, "%s",
               imported ? "imported" : figure_time(json_get_real(side, "time_us", 0), buffer));
}

static void print_diff(const json_t *diff) {
    const json_t *changes = json_object_get(diff, "changes");
    struct table *table =
        json_array_size(changes)
            ? table_new("kernel|shape|>M|change|>before us|>after us|>speed-up|config")
            : NULL;
    size_t i, unlike = 0;
    json_t *change;
    json_array_foreach (changes, i, change) {
        const json_t *before = json_object_get(change, "before");
        const json_t *after = json_object_get(change, "after");
        table_cell(table, "%s", json_get_string(change, "kernel", ""));
        table_cell(table, "%s", json_get_string(change, "shape", ""));
        table_cell(table, "%lld", (long long)json_get_int(change, "batch", 0));
        table_cell(table, "%s", json_get_string(change, "change", ""));
        add_time(table, before);
        add_time(table, after);
        bool comparable = json_get_bool(change, "comparable");
        table_cell(table, comparable ? "%.2fx" : "-",
                   json_get_real(before, "time_us", 0) / json_get_real(after, "time_us", 1));
        unlike +=
            !comparable && json_get_bool(before, "measured") && json_get_bool(after, "measured");
        add_settings(table, json_object_get(before, "config"), json_object_get(after, "config"));
    }
    if (table)
        table_finish(table, stdout);
    size_t count = json_array_size(changes);
    printf("From release %lld to %lld: %zu cell%s changed, %lld unchanged.\n",
           (long long)json_get_int(diff, "from", 0), (long long)json_get_int(diff, "to", 0), count,
           text_plural(count), (long long)json_get_int(diff, "unchanged", 0));
    if (unlike)
        printf("No speed-up is given for %zu, whose times come from different environments.\n",
               unlike);
}

static bool run(const struct options *options, struct error *error) {
    int64_t from, to;
    if (!selection_number(options, 0, &from, error) || !selection_number(options, 1, &to, error))
        return false;
    json_t *diff =
        session_ask(options, "diff",
                    json_pack("{sI sI}", "from", (json_int_t)from, "to", (json_int_t)to), error);
    if (diff && options_given(options, "json"))
        json_print(diff);
    else if (diff)
        print_diff(diff);
    json_decref(diff);
    return diff;
}

const struct command command_diff = {
    .name = "diff",
    .section = SECTION_DATABASE,
    .common = {.obeyed = SESSION_FLAGS "|json", .without_effect = "device|channel"},
    .summary = "show the cells that differ between two releases, with their times",
    .arguments = "RELEASE RELEASE",
    .min_arguments = 2,
    .max_arguments = 2,
    .example = "diff 3 4",
    .run = run,
};
