/* The order in which a proof's arms are warmed and measured. */
#pragma once

#include "common/proof/proof.h"
#include "engine/vllm/bench/bench.h"

/* Fills in the proof's rounds and what the arms' logs and answers show. The bench has been started,
 * and its arms are the proof's. */
MUST_CHECK bool rounds_run(struct bench *bench, struct proof *proof, size_t rounds,
                           struct error *error);
