#include "coordinator/core/actions.h"

#include "common/base/text.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void act(struct core *core, struct action action) {
    *ARRAY_APPEND(core->actions->items, core->actions->count) = action;
}

struct action *act_send(struct core *core, const struct peer *peer,
                        const Wire__Envelope *envelope) {
    struct actions *actions = core->actions;
    Wire__Envelope *copy = arena_keep(&actions->memory, envelope_copy(envelope), envelope_free);
    act(core, (struct action){ACTION_SEND, .send = {*peer, copy}});
    return &actions->items[actions->count - 1];
}

void act_log(struct core *core, bool warning, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    act(core, (struct action){ACTION_LOG, .log = {warning, act_message(core, text)}});
}

const char *act_text(struct core *core, const char *text) {
    return arena_text(&core->actions->memory, text);
}

const char *act_message(struct core *core, const char *text) {
    char *copy = arena_keep(&core->actions->memory, xstrdup(text), free);
    if (copy)
        text_scrub(copy, true);
    return copy;
}

json_t *act_json(struct core *core, json_t *value) {
    return arena_json(&core->actions->memory, json_incref(value));
}

struct config *act_config(struct core *core, struct config *config) {
    return config_keep(&core->actions->memory, config);
}

Wire__Envelope *envelope_copy(const Wire__Envelope *envelope) {
    uint8_t *bytes = xcalloc(wire__envelope__get_packed_size(envelope), 1);
    Wire__Envelope *copy =
        wire__envelope__unpack(NULL, wire__envelope__pack(envelope, bytes), bytes);
    assert(copy);
    free(bytes);
    return copy;
}

void envelope_free(void *envelope) {
    if (envelope)
        wire__envelope__free_unpacked(envelope, NULL);
}

void actions_clear(struct actions *actions) {
    arena_clear(&actions->memory);
    free(actions->items);
    *actions = (struct actions){0};
}
