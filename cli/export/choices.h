/* The plugin's choices, for people. */
#pragma once

#include "cli/export/selection.h"

/* On stdout: the batch sizes at which each implementation runs, and why others never raced. Prints
 * nothing if the selection has no choices. */
void choices_print(const struct selection *selection);
