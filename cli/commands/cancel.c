#include "cli/campaign/campaign.h"
#include "cli/command.h"
#include "cli/scope.h"
#include "common/base/json.h"

static bool run(const struct options *options, struct error *error) {
    int64_t campaign;
    if (!campaign_argument(options, &campaign, error))
        return false;
    struct session *session = session_open(options, error);
    json_t *status = NULL;
    if (session && scope_check_campaign(options, session, campaign, error))
        status = session_call(session, "cancel",
                              json_pack("{sI}", "campaign", (json_int_t)campaign), error);
    session_close(session);
    if (!status)
        return false;
    if (options_given(options, "json"))
        json_print(status);
    else
        printf("Campaign %lld is cancelled. It publishes nothing; its command takes up its trials "
               "again.\n",
               (long long)campaign);
    json_decref(status);
    return true;
}

const struct command command_cancel = {
    .name = "cancel",
    .section = SECTION_CLUSTER,
    .place = 7,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "end a campaign without publishing",
    .arguments = "CAMPAIGN",
    .min_arguments = 1,
    .max_arguments = 1,
    .example = "cancel 3",
    .run = run,
};
