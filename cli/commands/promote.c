#include "cli/command.h"
#include "cli/export/selection.h"
#include "cli/export/suggest.h"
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
    struct text text = {0};
    if (!entries) {
        text_printf(&text, "Release %lld has nothing new for channel %s.", source, channel);
    } else {
        text_printf(&text,
                    "Release %lld is now current for %s, channel %s, with %lld entr%s of release "
                    "%lld.\nFiles change only when they are exported again:\n    ",
                    release, json_get_string(answer, "device_model", ""), channel, entries,
                    entries == 1 ? "y" : "ies", source);
        suggest_command(&text, options, "export", false);
        if (options_given(options, "channel")) {
            text_printf(&text, " --channel ");
            text_add_shell_word(&text, channel);
        }
        text_printf(&text, " --release %lld --out DIR", release);
    }
    if (entries && previous)
        text_printf(&text, "\n`tunefleet rollback %lld` undoes it.", previous);
    text_scrub(text.data, true);
    puts(text.data);
    text_free(&text);
}

static bool run(const struct options *options, struct error *error) {
    int64_t release;
    if (!selection_number(options, 0, &release, error))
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
    .section = SECTION_DATABASE,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "make a release's entries current in another channel",
    .arguments = "RELEASE",
    .min_arguments = 1,
    .max_arguments = 1,
    .example = "promote 7 --to main",
    .tables = {promote_options},
    .run = run,
};
