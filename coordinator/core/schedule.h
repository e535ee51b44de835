/* Sharing the cards among campaigns. */
#pragma once

#include "coordinator/core/state.h"

/* Advances every job and fills every card's queue. `gap` is the time since the last call. */
void schedule(struct core *core, double gap);
/* A campaign that starts late is level with its pool's others, and has no arrears to claim. */
void schedule_admit(const struct core *core, struct campaign *campaign);
/* False while stopping, and while the card's worker runs a suspect task alone. */
bool schedule_may_grant(const struct core *core, const struct card *card);
/* Whether the card's queue, with `coming` seconds more, is short of the horizon. */
bool schedule_has_room(const struct core *core, const struct card *card, double coming);
