/* What the parts of bench.h share. */
#pragma once

#include "common/base/process.h"
#include "common/base/text.h"
#include "engine/vllm/bench/bench.h"

#define ROUNDS_FILE "rounds.jsonl"

struct server {
    char *label;
    bool tuned, plugin;
    char *folder; /* holds its overlay and its caches */
    char *log_path;
    size_t log_start;     /* where the lines of its latest start begin */
    GPtrArray *flags;     /* its own */
    GPtrArray *variables; /* likewise */
    struct process process;
    int port;
    char name[40]; /* that it serves the model under, which no other server has */
    bool ready;
    double started_at;
};

struct bench {
    const struct bench_request *request;
    GArray *files; /* of struct bench_file: the release's, without those that stock has too */
    GPtrArray *given_flags, *model_flags, *memory_flags;
    char *model_folder;
    bool real_weights;
    int64_t vocabulary;
    double weight_bytes, cache_bytes_per_token; /* on one card, roughly */
    struct server *servers;
    size_t server_count;
    struct process client;
    char *client_log;
};

/* flags.c. `names` is "a|b", with dashes. */
GPtrArray *words_new(void);
void words_add(GPtrArray *words, const char *format, ...) PRINTF_LIKE(2, 3);
void words_extend(GPtrArray *words, const GPtrArray *more);
/* The last value of a flag: "" if it has none, and NULL if it is absent. */
const char *flags_find(const GPtrArray *words, const char *names);
/* The same as a number, which may be written "3.3g" or "4K"; 0 if it is absent or none. */
double flags_number(const GPtrArray *words, const char *names);
/* The user's flags, without those that say where and to whom a server answers. */
GPtrArray *flags_for_private_server(const char *const *given);

/* model.c: sets the model's folder, flags and sizes. */
MUST_CHECK bool model_prepare(struct bench *bench, struct error *error);

/* memory.c: whether all servers fit on the cards at once. Then sets `memory_flags`. */
bool memory_share(struct bench *bench, double card_bytes, bool forced);
/* A server that measures the free memory to size its cache must not start beside another. */
bool memory_is_measured(const struct bench *bench);

/* overlay.c */
/* Writes one of this folder's Python files to `path`. */
MUST_CHECK bool script_write(const char *name, const char *path, struct error *error);
/* Takes those of the release's files that stock does not have already. */
MUST_CHECK bool overlay_take_files(struct bench *bench, const struct bench_file *files,
                                   size_t count, struct error *error);
/* Builds it in the server's folder, and adds the variables that make Python use it. */
MUST_CHECK bool overlay_build(const struct bench *bench, struct server *server,
                              struct error *error);

/* server.c */
MUST_CHECK bool vllm_server_start(struct bench *bench, struct server *server, struct error *error);
void vllm_servers_stop(struct bench *bench);
/* Fails if a server has ended, or the user interrupted. */
MUST_CHECK bool vllm_servers_watch(struct bench *bench, struct error *error);
/* Always false. `what` follows the server's name in the message. */
bool vllm_server_fail(const struct server *server, const char *what, struct error *error);
/* Grows whenever the server compiles a kernel. */
size_t vllm_server_compilations(const struct server *server);

/* log.c. The caller frees each result. */
/* The log from `start` on; empty if it cannot be read. */
char *server_log_text(const char *path, size_t start);
/* The exception that ended a Python process, or else its last lines. */
char *server_log_cause(const char *text);
bool log_blames_memory(const char *cause);
size_t log_late_compilations(const char *text);

/* client.c */
MUST_CHECK bool client_start(struct bench *bench, struct error *error);
MUST_CHECK bool client_is_ready(struct bench *bench, struct server *server, struct error *error);
