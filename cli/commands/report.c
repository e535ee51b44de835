#include "cli/report/report.h"
#include "cli/command.h"
#include "cli/export/pasting.h"
#include "cli/targets/targets.h"
#include "common/base/json.h"

#include <stdlib.h>

static bool refuse_empty(const struct options *options, struct error *error) {
    struct text command = {0};
    pasting_add_command(&command, options, "tune", true);
    error_set(error, ERROR_FAILED, "none of this is tuned yet; to tune it: %s", command.data);
    text_free(&command);
    return false;
}

static bool run(const struct options *options, struct error *error) {
    struct selection selection = {0};
    struct session *session = session_open(options, error);
    bool ok = session && selection_from_flags(&selection, session, options, error) &&
              (json_array_size(selection.files) || refuse_empty(options, error));
    session_close(session);
    json_t *report = ok ? report_new(&selection) : NULL;
    if (ok && options_given(options, "json")) {
        json_print(report);
    } else if (ok) {
        char *page = report_markdown(report);
        fputs(page, stdout);
        free(page);
    }
    json_decref(report);
    selection_free(&selection);
    return ok;
}

const struct command command_report = {
    .name = "report",
    .section = SECTION_DATABASE,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "write a release's results as Markdown, ready for a vLLM pull request",
    .example = "report --model deepseek-v3 --tp 16 > results.md",
    .tables = {release_options, target_options},
    .run = run,
};
