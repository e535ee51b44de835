#include "cli/command.h"
#include "cli/scope.h"
#include "cli/session.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/base/text.h"

static const struct option_spec drain_options[] = {
    {"undo", OPTION_FLAG, NULL, "bring a drained card back"},
    {0},
};

/* A worker drains as a whole, so each that is named must hold a card of --device. */
static bool check_device(const struct options *options, struct error *error) {
    if (!options_given(options, "device"))
        return true;
    const char *name = options_at(options, NULL, 0);
    json_t *workers = session_ask(options, "workers", NULL, error);
    bool ok = workers != NULL;
    for (size_t i = 0; ok && i < json_array_size(workers); i++) {
        const json_t *worker = json_array_get(workers, i);
        const char *id = json_get_string(worker, "worker", "");
        json_t *cards = json_object_get(worker, "cards");
        scope_filter(options, cards);
        if (json_array_size(cards) == 0 &&
            (text_equal(name, id) || text_equal(name, json_get_string(worker, "host", ""))))
            ok = error_set(error, ERROR_INPUT,
                           "worker %s has no card of the model \"%s\", which --device or its "
                           "variable asks for",
                           id, options_text(options, "device"));
    }
    json_decref(workers);
    return ok;
}

static void print_card(const json_t *card, bool back) {
    struct table *table = table_new("host|card|state");
    table_cell(table, "%s", json_get_string(card, "host", ""));
    table_cell(table, "%s", json_get_string(card, "card", ""));
    table_cell(table, back ? "back in service" : "drained, until --undo");
    table_finish(table, stdout);
}

static bool run(const struct options *options, struct error *error) {
    if (!check_device(options, error))
        return false;
    json_t *arguments = json_pack("{so sb}", "worker", json_text(options_at(options, NULL, 0)),
                                  "undo", options_given(options, "undo"));
    json_t *workers = session_ask(options, "drain", arguments, error), *worker;
    if (!workers)
        return false;
    if (options_given(options, "json")) {
        json_print(workers);
    } else if (json_object_get(json_array_get(workers, 0), "card")) {
        print_card(json_array_get(workers, 0), options_given(options, "undo"));
    } else {
        struct table *table = table_new("worker|host|state");
        size_t index;
        json_array_foreach (workers, index, worker) {
            table_cell(table, "%s", json_get_string(worker, "worker", ""));
            table_cell(table, "%s", json_get_string(worker, "host", ""));
            table_cell(table, "draining");
        }
        table_finish(table, stdout);
    }
    json_decref(workers);
    return true;
}

const struct command command_drain = {
    .name = "drain",
    .section = SECTION_CLUSTER,
    .place = 8,
    .common = {.obeyed = SESSION_FLAGS "|device|json", .without_effect = "channel"},
    .summary = "make a worker finish its running tasks and exit, or give one card no more",
    .arguments = "WORKER_HOST_OR_CARD",
    .min_arguments = 1,
    .max_arguments = 1,
    .example = "drain gpu07",
    .tables = {drain_options},
    .run = run,
};
