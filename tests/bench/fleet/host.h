/* One simulated worker: the real one's uplink, over cards that only let the recorded time pass. */
#pragma once

#include "coordinator/replay/landscape.h"
#include "worker/child/settings.h"

/* Serves until a stop signal. False if it could not connect, or was turned away. */
MUST_CHECK bool host_serve(const struct worker_settings *settings, size_t card_count,
                           const struct landscape *landscape, struct error *error);
