#include "cli/export/suggest.h"

#include "cli/command.h"
#include "cli/say.h"
#include "cli/targets/targets.h"
#include "common/base/json.h"
#include "engine/vllm/bench/bench.h"

#include <string.h>

static bool may_hold_password(const char *uri) {
    const char *user = strstr(uri, "://"), *host = strrchr(uri, '@');
    return strcasestr(uri, "password") ||
           (user && host > user && memchr(user + 3, ':', (size_t)(host - user - 3)));
}

static void add_flag(struct text *command, const struct options *options,
                     const struct option_spec *spec) {
    size_t count = options_typed(options, spec->name) ? options_count(options, spec->name) : 0;
    for (size_t i = spec->repeats || !count ? 0 : count - 1; i < count; i++) {
        const char *value = options_at(options, spec->name, i);
        text_printf(command, " --%s", spec->name);
        if (spec->type == OPTION_FLAG)
            continue;
        text_printf(command, " ");
        bool secret = text_equal(spec->name, "db") && may_hold_password(value);
        text_add_shell_word(command, secret ? "URI" : value);
    }
}

static void add_common_flags(struct text *command, const struct options *options,
                             const char *names) {
    for (const struct option_spec *spec = common_options; spec->name; spec++)
        if (text_is_choice(spec->name, names))
            add_flag(command, options, spec);
}

void suggest_command(struct text *command, const struct options *options, const char *name,
                     bool targets) {
    text_printf(command, "tunefleet %s", name);
    for (const struct option_spec *spec = target_options; targets && spec->name; spec++)
        add_flag(command, options, spec);
    add_common_flags(command, options, SESSION_FLAGS "|device|channel");
}

void suggest_export(const struct options *options, int64_t release, const char *channel) {
    struct text command = {0};
    text_printf(&command, "tunefleet export");
    add_common_flags(&command, options, SESSION_FLAGS "|device");
    if (options_given(options, "channel")) {
        text_printf(&command, " --channel ");
        text_add_shell_word(&command, channel ? channel : options_text(options, "channel"));
    }
    text_printf(&command, " --release %lld --out DIR", (long long)release);
    say_command(&command);
}

void suggest_export_again(const struct options *options, int64_t release, const char *channel) {
    say("Files change only when they are exported again:");
    suggest_export(options, release, channel);
}

void suggest_serve_flags(struct text *command, const struct options *options,
                         const char *separator) {
    g_auto(GStrv) words = bench_public_flags(options_passed_on(options));
    for (char **word = words; *word; word++) {
        text_printf(command, "%s ", word == words ? separator : "");
        text_add_shell_word(command, *word);
    }
}

void suggest_words(struct text *command, const json_t *words) {
    for (size_t i = 0; json_is_string(json_array_get(words, i)); i++) {
        text_printf(command, "%s", command->length ? " " : "");
        text_add_shell_word(command, json_string_value(json_array_get(words, i)));
    }
}

void suggest_model(struct text *command, const json_t *model) {
    const char *argument = json_get_string(model, "argument", "");
    bool servable = strchr(argument, '/') && !text_ends_with(argument, ".json");
    text_add_shell_word(command, servable ? argument : "MODEL");
}

void suggest_serve(struct text *command, const json_t *model, bool tuned) {
    text_printf(command, "vllm serve ");
    suggest_model(command, model);
    if (json_get_int(model, "tp", 1) > 1)
        text_printf(command, " --tensor-parallel-size %lld",
                    (long long)json_get_int(model, "tp", 1));
    if (json_get_bool(model, "ep"))
        text_printf(command, " --enable-expert-parallel");
    suggest_words(command, json_object_get(json_object_get(model, "lora"), "serve_flags"));
    if (tuned)
        suggest_words(command, json_object_get(model, "serve_flags"));
}
