/* Adding to the actions of the step under way. */
#pragma once

#include "coordinator/core/state.h"

/* Takes over `record`. The address is good until the next action. */
struct action *act(struct core *core, enum action_kind kind, json_t *record);
/* Copies the envelope. */
struct action *act_send(struct core *core, const struct peer *peer, const Wire__Envelope *envelope);
void act_log(struct core *core, bool warning, const char *format, ...) PRINTF_LIKE(3, 4);

Wire__Envelope *envelope_copy(const Wire__Envelope *envelope);
void envelope_free(Wire__Envelope *envelope);
/* A new JSON number, or null for 0. */
json_t *known_real(double value);
