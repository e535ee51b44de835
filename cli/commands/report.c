#include "cli/report/report.h"
#include "cli/command.h"
#include "cli/export/suggest.h"
#include "cli/prove/stored.h"
#include "cli/targets/targets.h"
#include "common/base/json.h"

static bool refuse_empty(const struct options *options, struct error *error) {
    struct text command = {0};
    suggest_command(&command, options, "tune", true);
    error_set(error, ERROR_FAILED, "none of this is tuned yet; to tune it: %s", command.data);
    text_free(&command);
    return false;
}

static void print_report(const struct selection *selection, const GPtrArray *proofs,
                         const struct options *options) {
    struct report report;
    report_make(&report, selection);
    report.proofs = proofs;
    if (options_given(options, "json")) {
        json_t *object = report_json(&report);
        json_print(object);
        json_decref(object);
    } else {
        g_autofree char *page = report_markdown(&report);
        fputs(page, stdout);
    }
    report_free(&report);
}

static bool run(const struct options *options, struct error *error) {
    struct selection selection = {0};
    struct session *session = session_open(options, error);
    bool ok = session &&
              selection_from_flags(&selection, session, options, CHOICES_IF_ANY, error) &&
              (selection.shape_count || refuse_empty(options, error));
    g_autoptr(GPtrArray) proofs = ok ? proofs_fetch(session, &selection, error) : NULL;
    session_close(session);
    if (proofs)
        print_report(&selection, proofs, options);
    selection_free(&selection);
    return proofs;
}

const struct command command_report = {
    .name = "report",
    .section = SECTION_RESULTS,
    .place = 2,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "write a release's results as Markdown, ready for a vLLM pull request",
    .arguments = "[-- VLLM_SERVE_FLAGS]",
    .passes_on = true,
    .example = "report --model deepseek-v3 --tp 16 > results.md",
    .tables = {release_options, target_options},
    .run = run,
};
