/* Real vLLM servers of one model, each an "arm" with its own files and flags, and load for them.
 * No server outlives this process. A failure names the arm and the cause from its log. */
#pragma once

#include "common/model/model.h"
#include "engine/layout.h"
#include "engine/vllm/install.h"

#include <glib.h>

/* Everything is borrowed until `bench_close`. */
struct bench_request {
    const struct vllm_install *vllm;
    const char *config_path;
    const struct model *model;
    const char *const *given_flags; /* the user's words for `vllm serve`; ends with NULL */
    const char *const *variables;   /* changes to the servers' environment; ends with NULL */
    int64_t tp;
    bool ep, trust_remote_code;
    const char *dtype;          /* NULL: the model's */
    int64_t max_batched_tokens; /* 0: vLLM's default */
    int64_t lora_rank, max_loras;
    int64_t most_users, input_tokens, output_tokens;
    double start_seconds, round_seconds; /* after which a server counts as hung */
    const char *scratch, *logs;          /* existing folders, by their real paths */
};

struct bench_file {
    const struct layout *layout;
    const char *name, *content;
};

enum bench_sharing {
    BENCH_AS_THEY_FIT,
    BENCH_TOGETHER,
    BENCH_RESTARTS,
};

/* One round's raw times in seconds. `bench_round_free` frees the arrays. */
struct bench_round {
    double seconds;
    double *first_token, *whole; /* one for each user */
    double *gaps;                /* between all users' tokens */
    size_t gap_count;
    bool compiled; /* the server compiled something meanwhile */
};

struct bench;

/* How many cards a server takes. Fails if the flags ask for another `tp`. */
MUST_CHECK bool bench_count_cards(int64_t tp, const char *const *given_flags, int64_t *cards,
                                  struct error *error);

/* `files` are the release's. They are borrowed, and only a tuned arm gets them. */
struct bench *bench_open(const struct bench_request *request, const struct bench_file *files,
                         size_t file_count, struct error *error);
/* Stops every server. Accepts NULL. */
void bench_close(struct bench *bench);
/* The serve flags that hold no address, name or key. The caller frees with `g_strfreev`. */
char **bench_public_flags(const char *const *given);
bool bench_has_real_weights(const struct bench *bench);
/* The user's flags that the servers get, as shell words. The caller frees. */
char *bench_given_flags(const struct bench *bench);

/* Arms are numbered from 0 as they are added. `flags` ends with NULL. Only one with `plugin` gets
 * the plugin's tables. */
MUST_CHECK bool bench_add_arm(struct bench *bench, const char *label, const char *const *flags,
                              bool tuned, bool plugin, struct error *error);
/* Starts all arms if they can share cards of `card_bytes` (0: unknown), and says whether they do.
 */
MUST_CHECK bool bench_start(struct bench *bench, enum bench_sharing sharing, uint64_t card_bytes,
                            bool *together, struct error *error);
/* For arms that take turns: stops the one that runs, and starts this one. */
MUST_CHECK bool bench_switch(struct bench *bench, size_t arm, struct error *error);

/* Equal seeds give equal prompts. Appends the raw times, with `purpose`, to rounds.jsonl. */
MUST_CHECK bool bench_run_round(struct bench *bench, size_t arm, int64_t users, int64_t seed,
                                const char *purpose, struct bench_round *round,
                                struct error *error);
void bench_round_free(struct bench_round *round);
/* The greedy answers to a fixed list of prompts. The caller frees with `g_strfreev`. */
char **bench_greedy_texts(struct bench *bench, size_t arm, struct error *error);

/* Counts the release's files that the arm's log says it loaded. Fails if a tuned arm loaded none,
 * if another arm loaded any, or if a plugin that it was given did not run. */
MUST_CHECK bool bench_confirm_files(struct bench *bench, size_t arm, int64_t *loaded,
                                    struct error *error);
/* The kernel classes that the log names for quantised layers and experts. The caller frees. */
char *bench_kernels(const struct bench *bench, size_t arm);
