/* Files that a server needs beside a release's own, although nothing was tuned for them. */
#pragma once

#include "cli/export/naming.h"

/* For each LoRA shrink file among `named`, adds those that keep the adapters of the selection's
 * experts on their stock configs (engine/vllm/lora_experts.h). The release owns them. */
void companions_add(const struct selection *selection, const struct options *options,
                    struct named_files *named);
