/* Files that keep the adapters of experts on the configs that a stock server gives them.
 *
 * A stock server derives those from the config of a 16-bit MoE layer. Once it is given a config
 * folder, which tuned LoRA files need, it reads four files there or takes other defaults. */
#pragma once

#include "engine/vllm/install.h"

#include <glib.h>

/* A new table from file name to content, empty if no model has adapted experts. `models` are the
 * targets' (cli/targets/targets.h). `vllm` may be NULL, and then no shipped file is known. */
GHashTable *lora_experts_files(const json_t *models, const char *device,
                               const struct vllm_install *vllm);
