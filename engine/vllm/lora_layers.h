/* What a server with adapters launches beside a model's layers. */
#pragma once

#include "engine/vllm/reach.h"

/* The values that --max-lora-rank takes. A server pads each adapter to the one it was given. */
#define LORA_RANKS "1|8|16|32|64|128|256|320|512"

enum lora_kind {
    LORA_SHRINK,
    LORA_EXPAND,
    LORA_STEPS,
};

enum {
    LORA_DEFAULT_RANK = 16,
    LORA_MAX_ADAPTERS = 4096,
};

struct lora_serving {
    int64_t rank; /* 0: no adapters are served */
    int64_t max_loras;
    bool own_stream; /* adapters run beside the base layer, so an expand adds to nothing */
};

struct lora_step {
    const char *name;   /* "shrink" or "expand" */
    const char *kernel; /* the built-in one */
    json_t *problem;    /* new; without a dtype */
};

/* Whether this environment tells a server to run adapters on a stream of their own. */
bool lora_has_own_stream(void);
bool lora_adapts(const struct rank_layer *layer);
/* One of the LORA_STEPS of a layer that is adapted. */
struct lora_step lora_step_of(const struct rank_layer *layer, const struct lora_serving *lora,
                              enum lora_kind kind);
struct reach lora_reach(const struct serving *serving);
/* A new object for a model's entry among the targets:
 *   {"rank", "max_loras", "serve_flags": [words], "serve_variables": [NAME=value],
 *    "experts": [{"E", "N", "hidden", "packed"}], for `lora_experts_files`} */
json_t *lora_describe(const struct split *split, const struct serving *serving,
                      const struct lora_serving *lora);
