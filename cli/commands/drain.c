#include "cli/command.h"
#include "cli/session.h"
#include "common/base/json.h"
#include "common/base/table.h"

static bool run(const struct options *options, struct error *error) {
    json_t *arguments = json_pack("{so}", "worker", json_text(options_at(options, NULL, 0)));
    json_t *workers = session_ask(options, "drain", arguments, error), *worker;
    if (!workers)
        return false;
    if (options_given(options, "json")) {
        json_print(workers);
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
    .summary = "make a worker finish its running tasks, return the others and exit",
    .arguments = "WORKER_OR_HOST",
    .min_arguments = 1,
    .max_arguments = 1,
    .example = "drain gpu07",
    .run = run,
};
