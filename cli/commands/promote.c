#include "cli/command.h"
#include "cli/export/suggest.h"
#include "cli/say.h"
#include "cli/session.h"
#include "common/base/json.h"
#include "common/base/text.h"

static const struct option_spec promote_options[] = {
    {"to", OPTION_TEXT, "CHANNEL", "the channel that gets the release's entries"},
    {0},
};

static void print_answer(const json_t *answer, const struct options *options) {
    long long release = json_get_int(answer, "release", 0);
    long long previous = json_get_int(answer, "previous", 0);
    long long source = json_get_int(answer, "promoted_from", 0);
    long long entries = json_get_int(answer, "entries", 0);
    const char *channel = json_get_string(answer, "channel", "");
    if (!entries) {
        say("Release %lld has nothing new for channel %s.", source, channel);
        return;
    }
    say("Release %lld is now current for %s, channel %s, with %lld entr%s of release %lld.",
        release, json_get_string(answer, "device_model", ""), channel, entries,
        entries == 1 ? "y" : "ies", source);
    suggest_export_again(options, release, channel);
    if (previous)
        say("`tunefleet rollback %lld` undoes it.", previous);
}

static bool run(const struct options *options, struct error *error) {
    int64_t release;
    if (!command_release_argument(options, 0, &release, error))
        return false;
    if (!options_given(options, "to"))
        return error_set(error, ERROR_INPUT, "say which channel gets it, as in --to main");
    /* A variable that names the usual channel must not stop a promotion into it. */
    bool names_source = options_given(options, "channel") &&
                        !text_equal(options_text(options, "channel"), options_text(options, "to"));
    json_t *arguments =
        json_pack("{sI so sb}", "release", (json_int_t)release, "to",
                  json_text(options_text(options, "to")), "every_channel", !names_source);
    return session_show(options, "promote", arguments, print_answer, error);
}

const struct command command_promote = {
    .name = "promote",
    .section = SECTION_UPGRADES,
    .place = 4,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "make a release's entries current in another channel",
    .arguments = "RELEASE",
    .min_arguments = 1,
    .max_arguments = 1,
    .example = "promote 7 --to main",
    .tables = {promote_options},
    .run = run,
};
