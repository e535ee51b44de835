#include "cli/campaign/campaign.h"
#include "cli/command.h"
#include "cli/say.h"
#include "cli/scope.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/base/text.h"

static void add_row(struct table *table, const json_t *status) {
    const json_t *progress = json_object_get(status, "progress");
    const char *state = json_get_string(status, "state", "");
    bool running = text_equal(state, "running");
    double speedup = json_get_real(progress, "mean_speedup", 0);
    double left = json_get_real(progress, "seconds_left", -1);
    int64_t release = json_get_int(status, "release", 0);
    char duration[32];
    table_cell(table, "%lld", (long long)json_get_int(status, "campaign", 0));
    table_cell(table, "%s", json_get_string(status, "name", ""));
    table_cell(table, "%s", running ? json_get_string(progress, "phase", "waiting") : state);
    table_cell(table, "%lld", (long long)json_get_int(status, "priority", 1));
    table_cell(table, "%s", json_get_string(status, "device_model", "-"));
    table_cell(table, "%lld/%lld", (long long)json_get_int(progress, "cells_done", 0),
               (long long)json_get_int(progress, "cells", 0));
    table_cell(table, "%lld", (long long)json_get_int(progress, "binaries", 0));
    table_cell(table, speedup > 0 ? "%.2fx" : "-", speedup);
    table_cell(table, "%s", running && left >= 0 ? text_duration(left, duration) : "-");
    table_cell(table, release ? "%lld" : "-", (long long)release);
}

static void print_notes(const json_t *status) {
    const char *blocked = json_get_string(json_object_get(status, "progress"), "blocked", NULL);
    const char *note = blocked ? blocked : json_get_string(status, "message", NULL);
    if (!note)
        return;
    struct text line = {0};
    text_printf(&line, "Campaign %lld%s: %s", (long long)json_get_int(status, "campaign", 0),
                blocked ? " is waiting" : "", note);
    say_line(&line);
}

static void print_statuses(const json_t *statuses) {
    struct table *table = table_new(
        ">campaign|name|state|>priority|device|>cells|>binaries|>speed-up|>left|>release");
    size_t index;
    const json_t *status;
    json_array_foreach (statuses, index, status)
        add_row(table, status);
    table_finish(table, stdout);
    json_array_foreach (statuses, index, status)
        print_notes(status);
}

static bool run(const struct options *options, struct error *error) {
    int64_t campaign = 0;
    if (options_count(options, NULL) > 0 && !campaign_argument(options, &campaign, error))
        return false;
    struct session *session = session_open(options, error);
    json_t *statuses = NULL;
    if (session && (!campaign || scope_check_campaign(options, session, campaign, error)))
        statuses = session_call(session, "status",
                                json_pack("{sI}", "campaign", (json_int_t)campaign), error);
    session_close(session);
    if (!statuses)
        return false;
    bool any = json_array_size(statuses) > 0;
    scope_filter(options, statuses);
    if (options_given(options, "json"))
        json_print(statuses);
    else if (json_array_size(statuses) == 0)
        puts(any ? "No recent campaign is of this --device and --channel."
                 : "There is no campaign yet; `tunefleet tune` starts one.");
    else
        print_statuses(statuses);
    json_decref(statuses);
    return true;
}

const struct command command_status = {
    .name = "status",
    .section = SECTION_CLUSTER,
    .place = 5,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "show unfinished and recent campaigns, and why any of them waits",
    .arguments = "[CAMPAIGN]",
    .max_arguments = 1,
    .example = "status --coordinator tcp://head:7070 --key operator.key",
    .run = run,
};
