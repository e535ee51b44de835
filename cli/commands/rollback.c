#include "cli/command.h"
#include "cli/export/suggest.h"
#include "cli/say.h"
#include "cli/session.h"
#include "common/base/json.h"

static void print_answer(const json_t *answer, const struct options *options) {
    long long release = json_get_int(answer, "release", 0);
    long long previous = json_get_int(answer, "previous", 0);
    if (release == previous) {
        printf("Release %lld is current already.\n", release);
        return;
    }
    const char *channel = json_get_string(answer, "channel", "");
    say("Release %lld is now current for %s, channel %s. Release %lld stays in the database.",
        release, json_get_string(answer, "device_model", ""), channel, previous);
    suggest_export_again(options, release, channel);
}

static bool run(const struct options *options, struct error *error) {
    int64_t release;
    if (!command_release_argument(options, 0, &release, error))
        return false;
    json_t *arguments = json_pack("{sI sb}", "release", (json_int_t)release, "every_channel",
                                  !options_given(options, "channel"));
    return session_show(options, "rollback", arguments, print_answer, error);
}

const struct command command_rollback = {
    .name = "rollback",
    .section = SECTION_UPGRADES,
    .place = 5,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "make a release the current one of its device and channel; nothing is deleted",
    .arguments = "RELEASE",
    .min_arguments = 1,
    .max_arguments = 1,
    .example = "rollback 3",
    .run = run,
};
