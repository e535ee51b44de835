/* Which explore task a card gets. A binary is compiled on one host, whose cards then share out its
 * cells. Another host compiles it too only when it would otherwise fall idle. */
#pragma once

#include "coordinator/core/state.h"

/* Brings each worker's `backlog_seconds` up to date. */
void placement_weigh(struct core *core);
enum grant placement_grant(struct core *core, struct card *card,
                           const struct assignment *assignment);
