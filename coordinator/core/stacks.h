/* The drivers and toolchains of a fleet, and which of them a recheck runs in. */
#pragma once

#include "coordinator/core/state.h"

/* Keeps the toolchain of the card's offer, for `workers`. */
void stacks_note(struct card *card, const struct assignment *assignment);
/* Why the card is not in the environment that the campaign names, or NULL. The caller frees. */
char *stacks_refusal(const struct card *card, const struct assignment *assignment);
/* Whether an earlier campaign of the same command ran in the environment of this offer. */
bool stacks_checked(const struct assignment *assignment);
/* The environments on offer, besides the job's own, that are still to be checked. */
size_t stacks_unchecked(struct core *core, const struct job *job);
