#include "cli/command.h"
#include "cli/scope.h"
#include "cli/session.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <glib.h>

/* `card` is NULL for a worker that holds none. */
static void add_row(struct table *table, const json_t *worker, const json_t *card) {
    const char *pool = json_get_string(worker, "pool", "");
    const char *state = json_get_string(worker, "state", "");
    table_cell(table, "%s", json_get_string(worker, "worker", ""));
    table_cell(table, "%s", json_get_string(worker, "host", ""));
    table_cell(table, "%s", *pool ? pool : "-");
    table_cell(table, "%s", json_get_string(card, "uuid", "-"));
    table_cell(table, "%s%s", json_get_string(card, "device_model", "-"),
               json_get_bool(card, "simulated") ? " (simulated)" : "");
    const char *driver = json_get_string(card, "driver", "");
    g_autofree char *toolchain = json_describe(json_object_get(card, "toolchain"));
    table_cell(table, "%s", *driver ? driver : "-");
    table_cell(table, "%s", *toolchain ? toolchain : "-");
    table_cell(table, "%s",
               text_equal(state, "active") ? json_get_string(card, "state", "waiting") : state);
    table_cell(table, "%lld", (long long)json_get_int(card, "tasks", 0));
    table_cell(table, "%.0f", json_get_real(card, "trials_per_second", 0));
    table_cell(table, "%s", json_get_string(card, "reason", json_get_string(card, "throttle", "")));
}

static void print_workers(const json_t *workers) {
    struct table *table =
        table_new("worker|host|pool|card|device|driver|toolchain|state|>tasks|>trials/s|note");
    size_t index;
    const json_t *worker;
    json_array_foreach (workers, index, worker) {
        const json_t *cards = json_object_get(worker, "cards");
        for (size_t i = 0; i == 0 || i < json_array_size(cards); i++)
            add_row(table, worker, json_array_get(cards, i));
    }
    table_finish(table, stdout);
}

static bool run(const struct options *options, struct error *error) {
    json_t *workers = session_ask(options, "workers", NULL, error);
    if (!workers)
        return false;
    scope_filter_workers(options, workers);
    if (options_given(options, "json"))
        json_print(workers);
    else if (json_array_size(workers) == 0)
        puts(options_given(options, "device") ? "No worker with such a card is connected."
                                              : "No worker is connected.");
    else
        print_workers(workers);
    json_decref(workers);
    return true;
}

const struct command command_workers = {
    .name = "workers",
    .section = SECTION_CLUSTER,
    .place = 4,
    .common = {.obeyed = SESSION_FLAGS "|device|json", .without_effect = "channel"},
    .summary = "list the connected workers and their cards",
    .example = "workers --coordinator tcp://head:7070 --key operator.key",
    .run = run,
};
