/* What a binary is as a program. Configs that differ in something which the compiler ignores give
 * binaries with the same one. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Works it out from a runner's answer to `compile`, and keeps it in the folder. */
void program_record(const char *folder, const json_t *answer);

/* 0 where the runner named no code. */
uint64_t program_of(const char *folder);
