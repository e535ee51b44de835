/* What the writers of vLLM's LoRA files share. */
#pragma once

#include "engine/layout.h"

#include <glib.h>

extern const struct layout layout_lora_shrink, layout_lora_expand, layout_lora_moe;

/* Appends the keys on either side of a border, to an array of int64_t. With both in a file, the
 * nearest key is always on a value's own side. */
void lora_add_border(GArray *keys, int64_t below);
/* Makes them ascend, each once. */
void lora_sort_keys(GArray *keys);
