#include "cli/campaign/campaign.h"
#include "cli/campaign/detach.h"
#include "cli/campaign/outcome.h"
#include "cli/command.h"
#include "cli/scope.h"
#include "common/base/json.h"
#include "common/base/process.h"

static bool run(const struct options *options, struct error *error) {
    struct campaign_run campaign = {.options = options};
    if (!campaign_argument(options, &campaign.id, error))
        return false;
    stop_signals_catch();
    bool ok = (campaign.session = session_open(options, error)) &&
              scope_check_campaign(options, campaign.session, campaign.id, error) &&
              campaign_follow(&campaign, error);
    if (ok)
        detach_await(options, campaign.id);
    if (ok && options_given(options, "json"))
        json_print(campaign.status);
    else if (ok)
        outcome_print(campaign.status, options,
                      json_get_real(json_object_get(campaign.status, "progress"), "elapsed", 0));
    ok = ok && campaign_check_complete(campaign.status, error);
    campaign_end(&campaign);
    return ok;
}

const struct command command_follow = {
    .name = "follow",
    .section = SECTION_CLUSTER,
    .place = 6,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "show a campaign's progress until it ends",
    .arguments = "CAMPAIGN",
    .min_arguments = 1,
    .max_arguments = 1,
    .example = "follow 3",
    .tables = {outcome_options},
    .run = run,
};
