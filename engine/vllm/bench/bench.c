#include "engine/vllm/bench/bench.h"

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "engine/vllm/bench/state.h"

#include <signal.h>
#include <stdlib.h>

static const double POLL_SECONDS = 0.1, NOTICE_SECONDS = 30;

struct bench *bench_open(const struct bench_request *request, const struct bench_file *files,
                         size_t file_count, struct error *error) {
    struct bench *bench = xcalloc(1, sizeof *bench);
    *bench = (struct bench){
        .request = request,
        .files = g_array_new(false, false, sizeof *files),
        .given_flags = flags_for_private_server(request->given_flags),
        .model_flags = words_new(),
        .memory_flags = words_new(),
        .client_log = xasprintf("%s/client.log", request->logs),
    };
    g_autofree char *rounds = xasprintf("%s/" ROUNDS_FILE, request->logs);
    if (file_write_atomic(rounds, "", 0, 0644, error) &&
        overlay_take_files(bench, files, file_count, error) && model_prepare(bench, error))
        return bench;
    bench_close(bench);
    return NULL;
}

void bench_close(struct bench *bench) {
    if (!bench)
        return;
    process_stop(&bench->client, SIGKILL, 0);
    vllm_servers_stop(bench);
    for (size_t i = 0; i < bench->server_count; i++) {
        struct server *server = &bench->servers[i];
        free(server->label);
        free(server->folder);
        free(server->log_path);
        g_ptr_array_unref(server->flags);
        g_ptr_array_unref(server->variables);
    }
    free(bench->servers);
    g_array_unref(bench->files);
    g_ptr_array_unref(bench->given_flags);
    g_ptr_array_unref(bench->model_flags);
    g_ptr_array_unref(bench->memory_flags);
    free(bench->model_folder);
    free(bench->client_log);
    free(bench);
}

bool bench_has_real_weights(const struct bench *bench) {
    return bench->real_weights;
}

char *bench_given_flags(const struct bench *bench) {
    struct text text = {0};
    for (guint i = 0; i < bench->given_flags->len; i++) {
        text_printf(&text, "%s", i ? " " : "");
        text_add_shell_word(&text, bench->given_flags->pdata[i]);
    }
    return text_take(&text);
}

bool bench_add_arm(struct bench *bench, const char *label, const char *const *flags, bool tuned,
                   bool plugin, struct error *error) {
    if (tuned && !bench->files->len)
        return error_set(error, ERROR_FAILED,
                         "%s has no file that stock lacks; if you copied the release's files into "
                         "vLLM yourself, remove them",
                         label);
    struct server *server = ARRAY_APPEND(bench->servers, bench->server_count);
    *server = (struct server){
        .label = xstrdup(label),
        .tuned = tuned,
        .plugin = plugin,
        .folder = xasprintf("%s/%s", bench->request->scratch, label),
        .log_path = xasprintf("%s/%s.log", bench->request->logs, label),
        .flags = words_new(),
        .variables = words_new(),
    };
    for (; *flags; flags++)
        words_add(server->flags, "%s", *flags);
    return overlay_build(bench, server, error);
}

static bool await_ready(struct bench *bench, struct error *error) {
    double start = clock_now(), notice = start + NOTICE_SECONDS;
    for (bool waiting = true; waiting; clock_sleep(POLL_SECONDS)) {
        bool noticing = clock_now() > notice;
        notice += noticing ? NOTICE_SECONDS : 0;
        waiting = false;
        for (size_t i = 0; i < bench->server_count; i++) {
            struct server *server = &bench->servers[i];
            if (!server->process.pid || server->ready)
                continue;
            if (!client_is_ready(bench, server, error))
                return false;
            double seconds = clock_now() - server->started_at;
            if (!server->ready && seconds > bench->request->start_seconds) {
                g_autofree char *what = xasprintf("was not ready within %.0f s", seconds);
                return vllm_server_fail(server, what, error);
            }
            if (server->ready || noticing)
                log_info("%s is %s after %.0f s.", server->label,
                         server->ready ? "ready" : "still starting", seconds);
            waiting = waiting || !server->ready;
        }
    }
    return true;
}

static bool start_all(struct bench *bench, struct error *error) {
    bool in_turn = memory_is_measured(bench);
    for (size_t i = 0; i < bench->server_count; i++)
        if (!vllm_server_start(bench, &bench->servers[i], error) ||
            (in_turn && !await_ready(bench, error)))
            return false;
    return await_ready(bench, error);
}

bool bench_start(struct bench *bench, enum bench_sharing sharing, uint64_t card_bytes,
                 bool *together, struct error *error) {
    if (!client_start(bench, error))
        return false;
    *together = sharing != BENCH_RESTARTS &&
                memory_share(bench, (double)card_bytes, sharing == BENCH_TOGETHER);
    if (!*together) {
        log_info("The servers take turns on the card, with %.1f GiB of weights each.",
                 bench->weight_bytes / (1 << 30));
        return true;
    }
    log_info("Starting %zu server%s together.", bench->server_count,
             text_plural(bench->server_count));
    if (start_all(bench, error))
        return true;
    if (sharing == BENCH_TOGETHER || bench->server_count == 1 || !log_blames_memory(error->message))
        return false;
    log_warning("the servers do not fit together, and will take turns: %s", error->message);
    *error = (struct error){0};
    *together = false;
    g_ptr_array_set_size(bench->memory_flags, 0);
    /* The client may still owe an answer about the server that failed. */
    process_stop(&bench->client, SIGKILL, 0);
    return client_start(bench, error);
}

bool bench_switch(struct bench *bench, size_t arm, struct error *error) {
    vllm_servers_stop(bench);
    log_info("Starting %s.", bench->servers[arm].label);
    return vllm_server_start(bench, &bench->servers[arm], error) && await_ready(bench, error);
}
