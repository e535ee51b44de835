/* What Intel's compiler records about a kernel in the .ze_info section of its machine code. */
#pragma once

#include "worker/runners/native/backend.h"

/* Sets `registers`, `spill_bytes` and `local_bytes`. False, and nothing is set, where the bytes are
 * no such binary or lack that entry point. */
bool ze_info_read(const void *binary, size_t length, const char *entry,
                  struct backend_program *program);
