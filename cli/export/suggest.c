#include "cli/export/suggest.h"

#include "cli/command.h"
#include "cli/targets/targets.h"
#include "common/base/json.h"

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

void suggest_command(struct text *command, const struct options *options, const char *name,
                     bool targets) {
    text_printf(command, "tunefleet %s", name);
    for (const struct option_spec *spec = target_options; targets && spec->name; spec++)
        add_flag(command, options, spec);
    for (const struct option_spec *spec = common_options; spec->name; spec++)
        if (text_is_choice(spec->name, "state|db|coordinator|key|device|channel"))
            add_flag(command, options, spec);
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
    size_t i;
    json_t *flag;
    json_array_foreach (tuned ? json_object_get(model, "serve_flags") : NULL, i, flag) {
        text_printf(command, " ");
        text_add_shell_word(command, json_is_string(flag) ? json_string_value(flag) : "");
    }
}
