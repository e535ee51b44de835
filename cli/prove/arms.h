/* How each kind of arm is served. */
#pragma once

#include "cli/export/selection.h"
#include "common/proof/proof.h"

struct arm_serving {
    GPtrArray *flags; /* its own words for `vllm serve`, ending with NULL; the caller frees it */
    bool tuned;       /* it gets the release's files */
    bool plugin;      /* and the plugin with its tables */
    /* For each of the proof's loads: the predicted change in time per token against stock, or NAN.
     */
    double predicted_ms[PROOF_MAX_LOADS];
};

struct arm_serving arm_serving_of(const char *kind, const struct selection *selection,
                                  const struct proof *proof);
/* A new array of `struct bench_file`: those that `export --install` would put where vLLM looks.
 * They are borrowed from the selection. */
GArray *arm_release_files(const struct selection *selection, const struct options *options);
