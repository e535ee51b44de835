/* What the flags ask a proof to compare. */
#pragma once

#include "cli/options.h"
#include "common/proof/proof.h"

/* A new proof with its arms, its loads and its lengths, and nothing measured. */
struct proof *request_proof(const struct options *options, struct error *error);
