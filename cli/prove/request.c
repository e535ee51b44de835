#include "cli/prove/request.h"

#include "cli/prove/proving.h"
#include "cli/targets/targets.h"
#include "common/base/memory.h"
#include "common/base/text.h"

const struct option_spec prove_options[] = {
    {"arms", OPTION_TEXT, "A,B,...",
     "the servers to compare: stock, release, triton or triton-tuned; one may repeat",
     "stock,release"},
    {"users", OPTION_TEXT, "N,N,...", "how many requests are sent at once", "1,8,32",
     .known_as = "max-concurrency"},
    {"rounds", OPTION_INT, "N", "measured rounds for each arm and number of users", "3", .min = 3,
     .max = PROOF_MAX_ROUNDS - 2},
    {"input-tokens", OPTION_INT, "N", "length of each prompt", "512", .min = 1, .max = 1 << 20,
     .known_as = "input-len|random-input-len"},
    {"output-tokens", OPTION_INT, "N", "length of each answer", "128", .min = 2, .max = 4096,
     .known_as = "output-len|random-output-len"},
    {"sharing", OPTION_TEXT, "HOW", "whether the servers are on the card together or take turns",
     "auto", "auto|together|restarts"},
    {"log-dir", OPTION_TEXT, "DIR",
     "keep the servers' logs and the raw rounds here (default: below --state)"},
    {"start-timeout", OPTION_REAL, "SECONDS", "give up on a server that is not ready by then",
     "1800", .min = 1, .max = 1e6},
    {"round-timeout", OPTION_REAL, "SECONDS",
     "give up on a round in which a server neither ends nor compiles for this long", "300",
     .min = 1, .max = 1e6},
    {0},
};

static bool read_arms(struct proof *proof, const char *list, struct error *error) {
    g_auto(GStrv) kinds = g_strsplit(list, ",", -1);
    if (!*kinds || g_strv_length(kinds) > PROOF_MAX_ARMS)
        return error_set(error, ERROR_INPUT, "--arms takes from 1 to %d arms", PROOF_MAX_ARMS);
    for (char **kind = kinds; *kind; kind++) {
        if (!text_is_choice(g_strstrip(*kind), PROOF_ARM_KINDS))
            return error_set(error, ERROR_INPUT, "--arms: \"%.60s\" is none of " PROOF_ARM_KINDS,
                             *kind);
        size_t earlier = 0;
        for (size_t i = 0; i < proof->arm_count; i++)
            earlier += text_equal(proof->arms[i].kind, *kind);
        proof->arms[proof->arm_count++] = (struct proof_arm){
            .kind = xstrdup(*kind),
            .label = earlier ? xasprintf("%s-%zu", *kind, earlier + 1) : xstrdup(*kind),
        };
    }
    return true;
}

static bool read_users(struct proof *proof, const char *list, struct error *error) {
    g_auto(GStrv) numbers = g_strsplit(*list ? list : ",", ",", -1);
    for (char **number = numbers; *number; number++) {
        int64_t users = 0;
        bool ok = proof->load_count < PROOF_MAX_LOADS && text_to_int(g_strstrip(*number), &users) &&
                  users >= 1 && users <= PROOF_MAX_USERS;
        for (size_t i = 0; i < proof->load_count; i++)
            ok = ok && proof->loads[i].users != users;
        if (!ok)
            return error_set(error, ERROR_INPUT,
                             "--users %.80s: give up to %d different numbers from 1 to %d, such as "
                             "1,8,32",
                             list, PROOF_MAX_LOADS, PROOF_MAX_USERS);
        proof->loads[proof->load_count++].users = users;
    }
    return true;
}

static bool check_targets(const struct options *options, struct error *error) {
    if (options_count(options, "model") != 1 || options_count(options, "tp") > 1)
        return error_set(error, ERROR_INPUT,
                         "a proof is of one --model at one --tp; for example: tunefleet prove "
                         "--model qwen3-8b-fp8");
    if (text_equal(options_text(options, "model"), "-"))
        return error_set(error, ERROR_INPUT, "a server cannot read --model from standard input");
    if (options_given(options, "quant"))
        return error_set(error, ERROR_INPUT,
                         "a server runs a model as it is stored, so a proof takes no --quant; give "
                         "--model the quantised checkpoint or its config.json");
    return true;
}

struct proof *request_proof(const struct options *options, struct error *error) {
    struct proof *proof = xcalloc(1, sizeof *proof);
    proof->input_tokens = options_int(options, "input-tokens");
    proof->output_tokens = options_int(options, "output-tokens");
    struct lora_serving lora = targets_lora(options);
    proof->lora_rank = lora.rank;
    proof->max_loras = lora.max_loras;
    if (check_targets(options, error) && read_arms(proof, options_text(options, "arms"), error) &&
        read_users(proof, options_text(options, "users"), error))
        return proof;
    proof_free(proof);
    return NULL;
}
