/* The proofs that a coordinator is asked to store. */
#include "common/proof/proof.h"

#include "common/base/json.h"
#include "tests/readers/fuzz.h"

#include <assert.h>
#include <stdlib.h>

bool fuzz_proof(struct rng *rng) {
    struct error error = {0};
    json_t *seed = json_read_file(SOURCE_DIR "/tests/data/serving/stand-in-proof.json", &error);
    assert(seed);
    struct text input = {0};
    mutate_json(rng, seed, "stock\nrelease\ntriton-tuned\nrounds\narms\nloads", &input);
    json_t *document = json_parse(input.data, input.length, &error);
    struct proof *proof = document ? proof_from_json(document, &error) : NULL;
    /* What is stored must open again. */
    json_t *stored = proof ? proof_to_json(proof) : NULL;
    struct proof *again = stored ? proof_from_json(stored, &error) : NULL;
    assert(!proof || again);
    bool taken = proof || fuzz_refused(&error);
    proof_free(again);
    proof_free(proof);
    json_decref(stored);
    json_decref(document);
    json_decref(seed);
    text_free(&input);
    return taken;
}
