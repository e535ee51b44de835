#include "cli/command.h"
#include "cli/export/figures.h"
#include "cli/export/selection.h"
#include "cli/say.h"
#include "common/base/json.h"
#include "common/base/table.h"

#include <glib.h>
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
    const json_t *timed = imported ? json_object_get(side, "imported") : side;
    if (imported && !timed)
        table_cell(table, "imported");
    else
        table_cell(table, "%s%s", figure_time(json_get_real(timed, "time_us", 0), buffer),
                   imported ? " imported" : "");
}

/* The cells that were timed in two environments, by what differs between those. */
static void note_crossing(json_t *crossings, const char *difference, const json_t *change) {
    if (!json_object_get(crossings, difference))
        json_object_set_new(crossings, difference, json_pack("{s[] s[]}", "all", "slower"));
    json_t *crossing = json_object_get(crossings, difference);
    json_array_append(json_object_get(crossing, "all"), (json_t *)change);
    if (text_equal(json_get_string(change, "verdict", NULL), "slower"))
        json_array_append(json_object_get(crossing, "slower"), (json_t *)change);
}

static void print_crossing(const char *difference, const json_t *crossing) {
    const json_t *slower = json_object_get(crossing, "slower");
    size_t count = json_array_size(json_object_get(crossing, "all"));
    struct text text = {0};
    text_printf(&text, "* The environment changed for %zu cell%s (%s), and %zu got slower", count,
                text_plural(count), difference, json_array_size(slower));
    g_autoptr(GHashTable) named = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < json_array_size(slower); i++) {
        const json_t *models = json_object_get(json_array_get(slower, i), "models");
        for (size_t k = 0; k < json_array_size(models); k++) {
            const char *model = json_string_value(json_array_get(models, k));
            if (model && g_hash_table_add(named, (char *)model))
                text_printf(&text, "%s%s", g_hash_table_size(named) > 1 ? ", " : ". That hits ",
                            model);
        }
    }
    text_printf(&text, ".");
    say_line(&text);
}

static void print_diff(const json_t *diff, const struct options *options) {
    (void)options;
    const json_t *changes = json_object_get(diff, "changes");
    struct table *table =
        json_array_size(changes)
            ? table_new("kernel|shape|>M|change|>before us|>after us|>speed-up|config")
            : NULL;
    size_t i;
    json_t *change, *crossings = json_object(), *crossing;
    json_array_foreach (changes, i, change) {
        const json_t *before = json_object_get(change, "before");
        const json_t *after = json_object_get(change, "after");
        table_cell(table, "%s", json_get_string(change, "kernel", ""));
        table_cell(table, "%s", json_get_string(change, "shape", ""));
        table_cell(table, "%lld", (long long)json_get_int(change, "batch", 0));
        table_cell(table, "%s", json_get_string(change, "change", ""));
        add_time(table, before);
        add_time(table, after);
        bool timed = json_get_bool(before, "measured") && json_get_bool(after, "measured");
        bool crosses = timed && !json_get_bool(change, "comparable");
        if (timed)
            table_cell(table, "%.2fx%s",
                       json_get_real(before, "time_us", 0) / json_get_real(after, "time_us", 1),
                       crosses ? "*" : "");
        else
            table_cell(table, "-");
        if (crosses)
            note_crossing(crossings, json_get_string(change, "environment_change", "another card"),
                          change);
        add_settings(table, json_object_get(before, "config"), json_object_get(after, "config"));
    }
    if (table)
        table_finish(table, stdout);
    size_t count = json_array_size(changes);
    printf("From release %lld to %lld: %zu cell%s changed, %lld unchanged.\n",
           (long long)json_get_int(diff, "from", 0), (long long)json_get_int(diff, "to", 0), count,
           text_plural(count), (long long)json_get_int(diff, "unchanged", 0));
    const char *difference;
    json_object_foreach (crossings, difference, crossing)
        print_crossing(difference, crossing);
    json_decref(crossings);
}

static bool run(const struct options *options, struct error *error) {
    int64_t from, to;
    if (!command_release_argument(options, 0, &from, error) ||
        !command_release_argument(options, 1, &to, error))
        return false;
    json_t *arguments = json_pack("{sI sI}", "from", (json_int_t)from, "to", (json_int_t)to);
    return session_show(options, "diff", arguments, print_diff, error);
}

const struct command command_diff = {
    .name = "diff",
    .section = SECTION_UPGRADES,
    .place = 3,
    .common = {.obeyed = SESSION_FLAGS "|json", .without_effect = "device|channel"},
    .summary = "show the cells that differ between two releases, with their times",
    .arguments = "RELEASE RELEASE",
    .min_arguments = 2,
    .max_arguments = 2,
    .example = "diff 3 4",
    .run = run,
};
