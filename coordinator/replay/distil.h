/* Makes a prior (coordinator/search/prior.h) from a landscape. */
#pragma once

#include "coordinator/replay/landscape.h"

/* A new prior, whose "configs" are empty if nothing in the landscape ran. */
json_t *distil_prior(const struct landscape *landscape);
