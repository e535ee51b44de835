/* Whether vLLM can be made to run a layer on the Triton kernel that reads config files. The rules
 * come from vLLM's source of July 2026 and of 0.35. Where the two differ, or platforms do, a flag
 * is given only if it is known to be safe for the one in use. */
#pragma once

#include "engine/vllm/split.h"

struct reach {
    const char *flags;    /* words for `vllm serve`; NULL if there are none that reach the kernel */
    const char *reason;   /* why there are none */
    const char *variable; /* NULL, or a NAME=value that the server needs too */
};

/* The flags hold for the whole server, so one layer can close the way for another. */
struct reach reach_layer(const struct split *split, size_t index, const struct serving *serving);
/* A new array of the words that reach every layer that can be reached. */
json_t *reach_serve_flags(const struct split *split, const struct serving *serving);
/* A new array of the variables that go with those words. */
json_t *reach_serve_variables(const struct split *split, const struct serving *serving);
/* Whether a version such as "0.35.1.dev3" counts as `recent`. */
bool reach_version_is_recent(const char *version);
