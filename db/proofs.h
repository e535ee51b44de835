/* Stored proofs. The document is that of common/proof/proof.h. */
#pragma once

#include "db/db.h"

#include <jansson.h>
#include <stdint.h>

/* Gives its number. Storing the same document again, as a retry does, adds nothing. */
MUST_CHECK bool db_add_proof(struct db *db, int64_t release, const json_t *document, int64_t *id,
                             struct error *error);
/* A new array of the release's latest documents, the newest first. */
json_t *db_proofs(struct db *db, int64_t release, struct error *error);
