#include "cli/command.h"
#include "cli/export/exporting.h"
#include "cli/export/selection.h"
#include "cli/targets/targets.h"
#include "common/base/json.h"

static bool run(const struct options *options, struct error *error) {
    if (!options_given(options, "out") && !options_given(options, "install"))
        return error_set(error, ERROR_INPUT, "say where the files go: --out DIR, or --install");
    struct session *session = export_check(options, error) ? session_open(options, error) : NULL;
    json_t *summary = NULL;
    bool ok = session && export_as_asked(session, options, &summary, error);
    if (summary && options_given(options, "json"))
        json_print(summary);
    json_decref(summary);
    session_close(session);
    return ok;
}

const struct command command_export = {
    .name = "export",
    .section = SECTION_START,
    .place = 3,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "write the results as files that vLLM loads, or install them",
    .arguments = "[-- VLLM_SERVE_FLAGS]",
    .passes_on = true,
    .example = "export --model deepseek-v3 --tp 16 --out configs",
    .tables = {export_options, release_options, target_options},
    .run = run,
};
