/* Failures as the API shows them. */
#pragma once

#include <jansson.h>

/* Gives a failure the "command" that tries its config on its cell again, and removes the members
 * that served only to write it. */
void reproduce_failure(json_t *failure);
