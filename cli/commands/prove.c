#include "cli/command.h"
#include "cli/prove/proving.h"
#include "cli/targets/targets.h"
#include "common/base/json.h"

static const struct option_spec card_options[] = {
    {"devices", OPTION_TEXT, "LIST", "the cards to use, by index, UUID or backend",
     .from_environment = true},
    {0},
};

static bool run(const struct options *options, struct error *error) {
    struct selection selection = {0};
    struct session *session = prove_check(options, error) ? session_open(options, error) : NULL;
    json_t *document = NULL;
    bool ok = session &&
              selection_from_flags(&selection, session, options, CHOICES_IF_ANY, error) &&
              prove_selection(session, options, &selection, &document, error);
    if (document && options_given(options, "json"))
        json_print(document);
    json_decref(document);
    selection_free(&selection);
    session_close(session);
    return ok;
}

const struct command command_prove = {
    .name = "prove",
    .section = SECTION_START,
    .place = 2,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "start real vLLM servers with and without the results, and compare them",
    .arguments = "[-- VLLM_SERVE_FLAGS]",
    .passes_on = true,
    .example = "prove --model qwen3-8b-fp8 -- --max-num-seqs 32",
    .tables = {prove_options, card_options, release_options, target_options},
    .run = run,
};
