/* The drivers and toolchains of a fleet, and which of them a recheck runs in. */
#pragma once

#include "coordinator/core/state.h"

/* Keeps the toolchain of the card's offer, for `workers`. */
void stacks_note(struct card *card, const struct assignment *assignment);
/* Why the card is not in the environment that the campaign names, or NULL. The caller frees. */
char *stacks_refusal(const struct card *card, const struct assignment *assignment);
/* Whether the card has offered an environment in which no earlier campaign of the command ran. */
bool stacks_unchecked(const struct assignment *assignment);
/* Whether such an environment is on offer besides the job's own. */
bool stacks_any_left(struct core *core, const struct job *job);
