/* Results as they arrive: fencing, acknowledging, and passing trials on to their phase. */
#pragma once

#include "coordinator/core/state.h"

void results_receive(struct core *core, struct worker *worker, const Wire__Envelope *envelope);
/* Accepts or discards the results that waited for a verdict on their card's pace. */
void results_release(struct core *core);

/* An "ok" trial that lacks what its order asked for counts as a crash. */
enum trial_status order_status(const struct order *order, const Wire__Trial *trial);
