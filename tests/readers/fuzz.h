/* Seeded mutation fuzzers for the readers of outside input. */
#pragma once

#include "common/base/rng.h"
#include "common/base/text.h"

#include <jansson.h>

#define PICK(rng, array) ((array)[rng_below(rng, sizeof(array) / sizeof((array)[0]))])

/* Each makes one input from `rng` alone, asserts what must hold of the reader's answer, and says
 * whether the reader took the input. They may write files in the working folder. */
bool fuzz_config(struct rng *rng);
bool fuzz_expression(struct rng *rng);
bool fuzz_export(struct rng *rng);
bool fuzz_log(struct rng *rng);
bool fuzz_machine_code(struct rng *rng);
bool fuzz_manifest(struct rng *rng);
bool fuzz_model(struct rng *rng);
bool fuzz_name(struct rng *rng);
bool fuzz_prior(struct rng *rng);
bool fuzz_proof(struct rng *rng);
bool fuzz_wire(struct rng *rng);

/* Damages `input` in a few places. `words` are pieces of its language, between '\n'. */
void mutate_bytes(struct rng *rng, struct text *input, const char *words);
/* Writes `value` to `output` with a few members changed, and now and then with damaged syntax. */
void mutate_json(struct rng *rng, const json_t *value, const char *words, struct text *output);

/* One of the paths that match `pattern` below the source folder. The caller frees. */
char *fuzz_pick_file(struct rng *rng, const char *pattern);
void fuzz_write_file(const char *path, const struct text *content);
/* Asserts that a refusal blames the input and says something. Returns false. */
bool fuzz_refused(const struct error *error);
