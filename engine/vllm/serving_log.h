/* What a vLLM server's log says about config files, and about the kernels that it chose. */
#pragma once

#include "common/base/error.h"
#include "engine/vllm/plugin_log.h"

#include <glib.h>
#include <stdint.h>

struct logged_file {
    char *name;
    char *path;   /* the last one named */
    bool missed;  /* vLLM failed to find it at least once */
    bool loaded;  /* the last mention says that it was loaded */
    bool foreign; /* no layout takes the name; see `foreign_name_owner` */
    bool sglang;  /* the message is SGLang's */
};

/* A row of the table "Backends selected". */
struct logged_backend {
    char kind[16]; /* "linear" or "moe" */
    char name[96];
    int64_t count;
};

struct serving_log {
    GPtrArray *files; /* of `struct logged_file`, in the order of first mention */
    GHashTable *by_name;
    GArray *backends;
    struct plugin_log plugin;
    bool default_lora; /* adapters ran with vLLM's default configs */
    /* From the server's arguments; 0 where the log does not show them. */
    int64_t tp, dp, lora_rank, max_loras;
};

struct serving_log serving_log_new(void);
/* Adds what a log says (log_lines.h). Warns of names that it had to leave out. */
MUST_CHECK bool serving_log_read(struct serving_log *log, const char *path, struct error *error);
void serving_log_free(struct serving_log *log);
