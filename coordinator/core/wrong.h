/* Configs that gave a wrong result: recording the fact, and keeping them out of finals. */
#pragma once

#include "coordinator/core/state.h"

/* Records each wrong trial of the result, and applies it. `confirmed`: another config was right in
 * the same final. Returns whether there was one. */
bool wrong_record(struct core *core, const struct lease *lease, const Wire__Result *result,
                  bool confirmed);
/* A config that is wrong on one cell may win none, unless it failed a final in which no config was
 * right. That may be the fault of the card or the reference, and costs it only that cell. */
void wrong_apply(struct job *job, const struct wrong_config *wrong);
