#include "cli/campaign/campaign.h"
#include "cli/campaign/outcome.h"
#include "cli/command.h"
#include "common/base/clock.h"
#include "common/base/json.h"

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

static bool run(const struct options *options, struct error *error) {
    struct campaign_run campaign;
    if (!campaign_begin(&campaign, options, error))
        return false;
    json_t *request = json_pack("{ss ss}", "mode", "recheck", "name", "recheck");
    if (options_given(options, "release"))
        json_object_set_new(request, "release", json_integer(options_int(options, "release")));
    bool ok = campaign_execute(&campaign, request, error);
    if (ok && campaign.status) {
        if (options_given(options, "json"))
            json_print(campaign.status);
        else
            outcome_print(campaign.status, options, clock_now() - campaign.started_at);
        ok = campaign_check_complete(&campaign, error);
    }
    json_decref(request);
    campaign_end(&campaign);
    return ok;
}

const struct command command_recheck = {
    .name = "recheck",
    .section = SECTION_DATABASE,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "after an upgrade: validate and time a release again, and retune what got worse",
    .example = "recheck --vllm ~/vllm",
    .tables = {recheck_options, campaign_options},
    .run = run,
};
