#include "coordinator/core/actions.h"

#include "common/base/json.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct action *act(struct core *core, enum action_kind kind, json_t *record) {
    struct action *action = ARRAY_APPEND(core->actions->items, core->actions->count);
    *action = (struct action){.kind = kind, .record = record};
    return action;
}

struct action *act_send(struct core *core, const struct peer *peer,
                        const Wire__Envelope *envelope) {
    struct action *action = act(core, ACTION_SEND, NULL);
    action->peer = xcalloc(1, sizeof *peer);
    *action->peer = *peer;
    action->envelope = envelope_copy(envelope);
    return action;
}

void act_log(struct core *core, bool warning, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    act(core, ACTION_LOG, json_pack("{sb so}", "warning", warning, "text", json_text(text)));
}

Wire__Envelope *envelope_copy(const Wire__Envelope *envelope) {
    uint8_t *bytes = xcalloc(wire__envelope__get_packed_size(envelope), 1);
    Wire__Envelope *copy =
        wire__envelope__unpack(NULL, wire__envelope__pack(envelope, bytes), bytes);
    assert(copy);
    free(bytes);
    return copy;
}

void envelope_free(Wire__Envelope *envelope) {
    if (envelope)
        wire__envelope__free_unpacked(envelope, NULL);
}

json_t *known_real(double value) {
    return value > 0 && isfinite(value) ? json_real(value) : json_null();
}

void actions_clear(struct actions *actions) {
    for (size_t i = 0; i < actions->count; i++) {
        struct action *action = &actions->items[i];
        for (size_t k = 0; action->subjects && k < action->envelope->result->n_trials; k++)
            json_decref(action->subjects[k].config);
        free(action->subjects);
        envelope_free(action->envelope);
        free(action->peer);
        json_decref(action->record);
    }
    free(actions->items);
    *actions = (struct actions){0};
}
