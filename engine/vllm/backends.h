/* vLLM's implementations of a layer, and the flags that switch between them. */
#pragma once

#include "engine/verdict/verdict.h"

/* "DeepGEMM" for the classes that run that library; any other class's own name. */
const char *backend_name(const char *class);
/* Those of the model's "serve_flags" that bring its server to this layout's kernel. The list ends
 * with NULL, and is empty without a model. */
const char *const *backend_flags(const json_t *model, const struct layout *layout,
                                 struct arena *arena);
/* A new array of those among the words of `vllm serve` that change which kernel a layer gets. No
 * others may be stored or sent to a worker: they could hold a key, or name code to run. */
json_t *backend_kernel_flags(const char *const *words, size_t count);
/* Stock is timed on one layer of a like format. If vLLM gives the real model's layers another
 * class than it gave that one, this says so; otherwise NULL. */
const char *backend_doubt(const json_t *model, const struct verdict_part *part,
                          struct arena *arena);
