#include "coordinator/dashboard/reproduce.h"

#include "common/json.h"
#include "common/memory.h"
#include "common/text.h"

#include <stdlib.h>

/* Takes over `value`. */
static void add_flag(struct text *command, const char *flag, char *value) {
    text_printf(command, " --%s ", flag);
    text_add_shell_word(command, value);
    free(value);
}

static char *setting(const char *name, json_t *value) {
    json_t *single = json_pack("{sO}", name, value);
    char *text = json_describe(single);
    json_decref(single);
    return text;
}

static void add_shape(struct text *command, json_t *problem) {
    struct text fields = {0};
    const char *name;
    json_t *value;
    json_object_foreach (problem, name, value) {
        char *field = setting(name, value);
        text_printf(&fields, "%s%s", fields.length ? "," : "", field);
        free(field);
    }
    bool moe = json_object_get(problem, "top_k") && json_object_get(problem, "hidden");
    if (fields.length)
        add_flag(command, moe ? "moe-shape" : "shape", text_take(&fields));
}

void reproduce_failure(json_t *failure) {
    struct text command = {0};
    text_printf(&command, "tunefleet tune");
    add_flag(&command, "kernel",
             xasprintf("%s%s", json_get_bool(failure, "built_in") ? "" : "./",
                       json_get_string(failure, "kernel", "")));
    add_shape(&command, json_object_get(failure, "problem"));
    text_printf(&command, " --batch-sizes %lld", (long long)json_get_int(failure, "batch", 0));
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(failure, "config"), name, value)
        add_flag(&command, "space", setting(name, value));
    /* On a channel of its own, it cannot replace an entry that servers use. */
    text_printf(&command, " --seed %lld --retune --channel reproduce",
                (long long)json_get_int(failure, "seed", 0));
    json_object_set_new(failure, "command", json_text(command.data));
    text_free(&command);

    static const char *const used_up[] = {"job", "config_id", "built_in", "seed"};
    for (size_t i = 0; i < ARRAY_LENGTH(used_up); i++)
        json_object_del(failure, used_up[i]);
}
