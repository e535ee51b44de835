#include "cli/campaign.h"
#include "cli/command.h"
#include "cli/progress.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/table.h"
#include "common/text.h"

#include <stdlib.h>

static const struct option_spec recheck_options[] = {
    {"release", OPTION_INT, "N", "the release to check (default: the current one)", .min = 1,
     .max = INT32_MAX},
    {"vllm", OPTION_TEXT, "PATH",
     "vLLM's package, checkout or unpacked wheel (default: the installed one)",
     .from_environment = true},
    {"python", OPTION_TEXT, "PATH", "the Python that has torch and triton",
     .from_environment = true},
    {0},
};

static void add_time(struct table *table, const json_t *cell, const char *key) {
    double time_us = json_get_real(cell, key, 0);
    if (time_us > 0)
        table_cell(table, "%.1f", time_us);
    else
        table_cell(table, "-");
}

static void print_regressions(const json_t *status) {
    const json_t *cells = json_object_get(json_object_get(status, "progress"), "recheck");
    struct table *table = NULL;
    size_t index, worse = 0;
    json_t *cell;
    json_array_foreach (cells, index, cell) {
        if (text_equal(json_get_string(cell, "verdict", ""), "same"))
            continue;
        if (worse++ == 0)
            table = table_new("kernel|problem|>M|verdict|>before us|>now us|>retuned us");
        char *problem = json_describe(json_object_get(cell, "problem"));
        table_cell(table, "%s", json_get_string(cell, "kernel", ""));
        table_cell(table, "%s", problem);
        table_cell(table, "%lld", (long long)json_get_int(cell, "batch", 0));
        table_cell(table, "%s", json_get_string(cell, "verdict", ""));
        add_time(table, cell, "before_us");
        add_time(table, cell, "after_us");
        add_time(table, cell, "retuned_us");
        free(problem);
    }
    if (table)
        table_finish(table, stdout);
    printf("%zu of %zu entries got worse%s.\n", worse, json_array_size(cells),
           worse ? " and were tuned again" : "");
    if (json_get_bool(status, "changed"))
        printf("Release %lld is now current; `tunefleet export --out DIR` writes its files.\n",
               (long long)json_get_int(status, "release", 0));
}

static bool run(const struct options *options, struct error *error) {
    struct campaign_run campaign;
    if (!campaign_begin(&campaign, options, error))
        return false;
    json_t *request = json_pack("{ss ss}", "mode", "recheck", "name", "recheck");
    if (options_given(options, "release"))
        json_object_set_new(request, "release", json_integer(options_int(options, "release")));
    bool ok = campaign_execute(&campaign, request, error);
    if (ok && campaign.status) {
        if (options_given(options, "json")) {
            json_print(campaign.status);
        } else {
            progress_print_summary(campaign.status, clock_now() - campaign.started_at);
            print_regressions(campaign.status);
        }
        ok = campaign_check_complete(&campaign, error);
    }
    json_decref(request);
    campaign_end(&campaign);
    return ok;
}

const struct command command_recheck = {
    .name = "recheck",
    .section = SECTION_DATABASE,
    .summary = "after an upgrade: validate and time a release again, and retune what got worse",
    .example = "recheck --vllm ~/vllm",
    .tables = {recheck_options, campaign_options},
    .run = run,
};
