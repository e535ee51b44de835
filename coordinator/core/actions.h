/* Adding to the actions of the step under way. */
#pragma once

#include "coordinator/core/state.h"

/* What the action points to must be static, or kept in `core->actions->memory`. */
void act(struct core *core, struct action action);
/* Copies the envelope. The address is good until the next action. */
struct action *act_send(struct core *core, const struct peer *peer, const Wire__Envelope *envelope);
void act_log(struct core *core, bool warning, const char *format, ...) PRINTF_LIKE(3, 4);

/* These give what lasts as long as the actions. A message is also made safe to show. */
const char *act_text(struct core *core, const char *text);
const char *act_message(struct core *core, const char *text);
json_t *act_json(struct core *core, json_t *value);
struct config *act_config(struct core *core, struct config *config);

Wire__Envelope *envelope_copy(const Wire__Envelope *envelope);
void envelope_free(void *envelope);
