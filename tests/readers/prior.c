/* Priors, as `replay --prior` reads them. */
#include "coordinator/search/prior.h"

#include "common/base/json.h"
#include "tests/readers/fuzz.h"

#include <assert.h>

static void start_search(const json_t *prior) {
    json_t *definition = json_pack("{s:[iii], s:[ss]}", "block_m", 16, 32, 64, "mode", "a", "b");
    struct space *space = space_new(definition, &(struct error){0});
    const struct search_setup setup = {
        space, &(struct search_cell){.batch = 8}, 1, &(unsigned){1}, 1, .budget = 6};
    struct search *search = search_new(&setup);
    prior_hint(prior, &setup, search);
    struct search_proposal first;
    enum search_step step = search_propose(search, &first);
    assert(step == SEARCH_PROPOSED && first.config < space->size);
    search_free(search);
    space_free(space);
    json_decref(definition);
}

bool fuzz_prior(struct rng *rng) {
    struct error error = {0};
    json_t *seed = prior_built_in("vllm-lora-shrink");
    struct text input = {0};
    mutate_json(rng, seed, "config\nconfigs\nbatches\nmode\nprior_version", &input);
    json_t *prior = json_parse(input.data, input.length, &error);
    bool taken = (prior && prior_check(prior, &error)) || fuzz_refused(&error);
    if (taken)
        start_search(prior);
    json_decref(prior);
    json_decref(seed);
    text_free(&input);
    return taken;
}
