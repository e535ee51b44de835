/* A comparison of real servers: what was served, each round's figures, and what follows from them.
 * docs/prove.md gives the method and the JSON. */
#pragma once

#include "common/base/error.h"
#include "common/base/stats.h"

#include <jansson.h>
#include <stdint.h>

enum {
    PROOF_MAX_ARMS = 8,
    PROOF_MAX_LOADS = 12,
    PROOF_MAX_ROUNDS = 32,
    PROOF_MAX_USERS = 1024,
};

#define PROOF_ARM_KINDS "stock|release|triton|triton-tuned"

enum proof_metric {
    METRIC_THROUGHPUT, /* output tokens a second */
    METRIC_TTFT,       /* the others are medians in milliseconds: time to first token */
    METRIC_TPOT,       /* a request's mean time per later token, with others' prefill */
    METRIC_ITL,        /* the gap between two tokens, which is a decode step */
    METRIC_COUNT,
};

/* The proof owns every text. */
struct proof_arm {
    char *kind;    /* one of PROOF_ARM_KINDS */
    char *label;   /* the kind, numbered from its second arm on: "stock-2" */
    char *flags;   /* its own, beside those of all arms */
    char *kernels; /* as its log names them */
    int64_t files_loaded;
    char *fault; /* why its log does not show it as it should be; such a proof is not stored */
    /* Of the greedy answers: how many there were, how many are the baseline's, and how many at
     * least begin as the baseline's do. All are 0 with dummy weights. */
    int64_t answers, same_answers, alike_answers;
};

/* One arm at one number of users. */
struct proof_series {
    double values[METRIC_COUNT][PROOF_MAX_ROUNDS];
    size_t rounds;
    int64_t repeated;    /* rounds that were run again because a kernel was compiled */
    double predicted_ms; /* change in time per token against stock; NAN if there is none */
};

struct proof_load {
    int64_t users;
    struct proof_series series[PROOF_MAX_ARMS];
};

struct proof {
    int64_t id, release; /* 0 if it is not stored */
    char *created_at;
    char *model, *device, *vllm_version, *serve_flags;
    int64_t tp, lora_rank, max_loras, input_tokens, output_tokens;
    bool real_weights, together;
    double seconds;
    struct proof_arm arms[PROOF_MAX_ARMS];
    size_t arm_count;
    struct proof_load loads[PROOF_MAX_LOADS];
    size_t load_count;
};

/* Accepts NULL. */
void proof_free(struct proof *proof);

enum proof_verdict {
    PROOF_NO_DIFFERENCE,
    PROOF_FASTER,
    PROOF_SLOWER,
};

struct proof_comparison {
    struct interval ratio; /* of throughputs; the interval is the noise around it */
    enum proof_verdict verdict;
    double itl_change_ms;
};

/* The first stock arm, or else the first. */
size_t proof_baseline(const struct proof *proof);
/* Whether the proof shows this comparison: each arm against the baseline, and tuned Triton against
 * untuned. */
bool proof_compares(const struct proof *proof, size_t arm, size_t against);
struct interval proof_figure(const struct proof_series *series, enum proof_metric metric);
struct proof_comparison proof_compare(const struct proof *proof, const struct proof_load *load,
                                      size_t arm, size_t against);
/* Whether some arm's rounds disagree so much that more of them are worth their time. */
bool proof_is_unsettled(const struct proof *proof, const struct proof_load *load);
const char *proof_verdict_name(enum proof_verdict verdict);
/* Whether most of an arm's greedy answers part from the baseline's at once. */
bool proof_answers_differ(const struct proof_arm *arm);

/* With all that follows from the rounds. */
json_t *proof_to_json(const struct proof *proof);
/* Reads only the facts and the rounds, which may come from outside (ERROR_INPUT). */
struct proof *proof_from_json(const json_t *document, struct error *error);
