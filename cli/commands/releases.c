#include "cli/command.h"
#include "cli/session.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <glib.h>

static const struct option_spec releases_options[] = {
    {"log", OPTION_FLAG, NULL, "list who published, imported, promoted or rolled back, and when"},
    {0},
};

static int by_change(const void *left, const void *right) {
    int64_t a = json_get_int(*(json_t *const *)left, "change", 0);
    int64_t b = json_get_int(*(json_t *const *)right, "change", 0);
    return (a > b) - (a < b);
}

static void print_log(const json_t *releases) {
    static const char *const of_release[] = {"release", "device_model", "channel", "note", NULL};
    g_autoptr(GPtrArray) changes = g_ptr_array_new();
    size_t i, k;
    json_t *release, *change;
    json_array_foreach (releases, i, release) {
        json_array_foreach (json_object_get(release, "made_current"), k, change) {
            json_object_update_new(change, json_pick(release, of_release));
            g_ptr_array_add(changes, change);
        }
    }
    g_ptr_array_sort(changes, by_change);
    struct table *table = table_new(">release|when|who|did|device|channel|from");
    static const char *const columns[] = {"at", "by", "action", "device_model", "channel", "note"};
    for (i = 0; i < changes->len; i++) {
        table_cell(table, "%lld", (long long)json_get_int(changes->pdata[i], "release", 0));
        for (k = 0; k < ARRAY_LENGTH(columns); k++)
            table_cell(table, "%s", json_get_string(changes->pdata[i], columns[k], "-"));
    }
    table_finish(table, stdout);
}

static void add_origin(struct table *table, const json_t *release) {
    const json_t *changes = json_object_get(release, "made_current");
    const json_t *last = json_array_get(changes, json_array_size(changes) - 1);
    struct text origin = {0};
    if (json_get_int(release, "campaign", 0))
        text_printf(&origin, "campaign %lld: ", (long long)json_get_int(release, "campaign", 0));
    text_printf(&origin, "%s%s", json_get_string(release, "note", ""),
                json_get_bool(release, "simulated") ? " (simulated)" : "");
    if (text_equal(json_get_string(last, "action", NULL), "rollback"))
        text_printf(&origin, "; made current by a rollback at %s", json_get_string(last, "at", ""));
    table_cell(table, "%s", origin.data);
    text_free(&origin);
}

static void print_releases(const json_t *releases) {
    struct table *table =
        table_new(">release|current|made|device|channel|>parent|>files|>cells|>measured|from");
    size_t i;
    json_t *release;
    json_array_foreach (releases, i, release) {
        table_cell(table, "%lld", (long long)json_get_int(release, "release", 0));
        table_cell(table, "%s", json_get_bool(release, "current") ? "yes" : "");
        table_cell(table, "%s", json_get_string(release, "created_at", ""));
        table_cell(table, "%s", json_get_string(release, "device_model", ""));
        table_cell(table, "%s", json_get_string(release, "channel", ""));
        long long parent = json_get_int(release, "parent", 0);
        table_cell(table, parent ? "%lld" : "-", parent);
        table_cell(table, "%lld", (long long)json_get_int(release, "files", 0));
        table_cell(table, "%lld", (long long)json_get_int(release, "entries", 0));
        table_cell(table, "%lld", (long long)json_get_int(release, "measured", 0));
        add_origin(table, release);
    }
    table_finish(table, stdout);
}

static bool run(const struct options *options, struct error *error) {
    json_t *releases =
        session_ask(options, "releases",
                    json_pack("{sb}", "every_channel", !options_given(options, "channel")), error);
    if (!releases)
        return false;
    if (options_given(options, "json"))
        json_print(releases);
    else if (json_array_size(releases) && options_given(options, "log"))
        print_log(releases);
    else if (json_array_size(releases))
        print_releases(releases);
    else if (options_given(options, "channel"))
        puts("This channel has no release; without --channel, those of all channels are listed.");
    else
        puts("There is no release yet; `tunefleet tune` or `tunefleet import` makes one.");
    json_decref(releases);
    return true;
}

const struct command command_releases = {
    .name = "releases",
    .section = SECTION_UPGRADES,
    .place = 2,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "list the releases, and which are current",
    .example = "releases --device b70",
    .tables = {releases_options},
    .run = run,
};
