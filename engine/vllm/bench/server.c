/* One `vllm serve` and the processes below it. */
#include "engine/vllm/bench/state.h"

#include "common/base/clock.h"
#include "common/base/memory.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* Below the range of outgoing connections, one of which could take the port during a start. */
    FIRST_PORT = 20000,
    LAST_PORT = 32000,
    SHELL_SIGNAL_BASE = 128,
};

static const double STOP_SECONDS = 10;

/* The signal of our death reaches only a child, and vLLM's engine outlives a front end that is
 * killed. So the child is a shell, which lets the server clean up and then kills its whole group.
 */
static const char GUARD[] =
    "trap 'kill -TERM $server; (sleep 3; kill -KILL 0) & wait $server; kill -KILL 0' TERM; "
    "\"$@\" & server=$!; wait $server";

static const char *const VARIABLES[] = {
    /* The log is evidence, so it must be whole. */
    "PYTHONUNBUFFERED=1", "VLLM_CONFIGURE_LOGGING=1", "VLLM_LOGGING_LEVEL=INFO",
    "VLLM_LOGGING_CONFIG_PATH",
    /* Nothing leaves this host. */
    "VLLM_HOST_IP=127.0.0.1", "GLOO_SOCKET_IFNAME=lo", "NCCL_SOCKET_IFNAME=lo",
    "VLLM_NO_USAGE_STATS=1", "VLLM_API_KEY"};

static bool port_is_free(const struct bench *bench, int port) {
    for (size_t i = 0; i < bench->server_count; i++)
        if (bench->servers[i].port == port)
            return false;
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool bound = bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
    close(probe);
    return bound;
}

static bool choose_address(const struct bench *bench, struct server *server, struct error *error) {
    snprintf(server->name, sizeof server->name, "tunefleet-%08x", g_random_int());
    for (int attempt = 0; attempt < 100; attempt++) {
        int port = g_random_int_range(FIRST_PORT, LAST_PORT);
        if (port_is_free(bench, port)) {
            server->port = port;
            return true;
        }
    }
    return error_errno(error, ERROR_FAILED, "cannot find a free port on 127.0.0.1");
}

static void add_command(GPtrArray *words, const struct bench *bench, const struct server *server) {
    const char *start[] = {bench->request->vllm->python, "-m", "vllm.entrypoints.cli.main", "serve",
                           bench->model_folder};
    for (size_t i = 0; i < ARRAY_LENGTH(start); i++)
        words_add(words, "%s", start[i]);
    words_extend(words, bench->given_flags);
    words_extend(words, bench->model_flags);
    words_extend(words, bench->memory_flags);
    words_extend(words, server->flags);
    g_autofree char *port = xasprintf("%d", server->port);
    const char *end[] = {"--host", "127.0.0.1",           "--port",
                         port,     "--served-model-name", server->name};
    for (size_t i = 0; i < ARRAY_LENGTH(end); i++)
        words_add(words, "%s", end[i]);
}

static GPtrArray *environment_of(const struct bench *bench, const struct server *server) {
    GPtrArray *variables = words_new();
    for (size_t i = 0; i < ARRAY_LENGTH(VARIABLES); i++)
        words_add(variables, "%s", VARIABLES[i]);
    for (const char *const *variable = bench->request->variables; *variable; variable++)
        words_add(variables, "%s", *variable);
    words_add(variables, "VLLM_CACHE_ROOT=%s/cache/vllm", server->folder);
    words_add(variables, "TRITON_CACHE_DIR=%s/cache/triton", server->folder);
    words_add(variables, "TORCHINDUCTOR_CACHE_DIR=%s/cache/inductor", server->folder);
    words_extend(variables, server->variables);
    g_ptr_array_add(variables, NULL);
    return variables;
}

static bool log_command(struct server *server, const GPtrArray *command, struct error *error) {
    struct text line = {0};
    for (guint i = 0; i < command->len; i++) {
        text_printf(&line, i ? " " : "$ ");
        text_add_shell_word(&line, command->pdata[i]);
    }
    FILE *log = fopen(server->log_path, server->started_at > 0 ? "ae" : "we");
    bool ok = log && fprintf(log, "%s\n", line.data) > 0;
    server->log_start = ok ? (size_t)ftell(log) : 0;
    ok = log && fclose(log) == 0 && ok;
    text_free(&line);
    return ok || error_errno(error, ERROR_FAILED, "cannot write %s", server->log_path);
}

bool vllm_server_start(struct bench *bench, struct server *server, struct error *error) {
    if (!choose_address(bench, server, error))
        return false;
    g_autoptr(GPtrArray) command = words_new(), argv = words_new();
    g_autoptr(GPtrArray) variables = environment_of(bench, server);
    add_command(command, bench, server);
    if (!log_command(server, command, error))
        return false;
    const char *guard[] = {"/bin/sh", "-c", GUARD, "tunefleet-server"};
    for (size_t i = 0; i < ARRAY_LENGTH(guard); i++)
        words_add(argv, "%s", guard[i]);
    words_extend(argv, command);
    g_ptr_array_add(argv, NULL);
    server->ready = false;
    server->started_at = clock_now();
    return process_start(&server->process,
                         &(struct process_options){(const char *const *)argv->pdata,
                                                   (const char *const *)variables->pdata,
                                                   .log_path = server->log_path,
                                                   .death_signal = SIGTERM},
                         error);
}

/* The card's memory is free only when a server's engine has gone too. To be able to wait for those
 * processes, we adopt them as their parents end. */
void vllm_servers_stop(struct bench *bench) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (size_t i = 0; i < bench->server_count; i++)
        if (bench->servers[i].process.pid)
            kill(bench->servers[i].process.pid, SIGTERM);
    for (size_t i = 0; i < bench->server_count; i++) {
        pid_t group = bench->servers[i].process.pid;
        process_stop(&bench->servers[i].process, 0, STOP_SECONDS);
        bench->servers[i].ready = false;
        double end = clock_now() + STOP_SECONDS;
        while (group && waitpid(-group, NULL, WNOHANG) >= 0 && clock_now() < end)
            clock_sleep(0.005);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 0);
}

bool vllm_server_fail(const struct server *server, const char *what, struct error *error) {
    g_autofree char *text = server_log_text(server->log_path, server->log_start);
    g_autofree char *cause = server_log_cause(text);
    return error_set(error, ERROR_FAILED, "the %s server %s; %s. Its log is %s", server->label,
                     what, cause, server->log_path);
}

bool vllm_servers_watch(struct bench *bench, struct error *error) {
    if (stop_signals_seen())
        return error_set(error, ERROR_FAILED, "interrupted; nothing was stored");
    for (size_t i = 0; i < bench->server_count; i++) {
        struct server *server = &bench->servers[i];
        int status = 0;
        if (!server->process.pid || !process_wait(&server->process, 0, &status))
            continue;
        int code = WIFSIGNALED(status) ? SHELL_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
        const char *when = server->ready ? "died" : "failed to start";
        g_autofree char *what =
            code > SHELL_SIGNAL_BASE
                ? xasprintf("%s (%s)", when, strsignal(code - SHELL_SIGNAL_BASE))
                : xasprintf("%s (status %d)", when, code);
        return vllm_server_fail(server, what, error);
    }
    return true;
}

static size_t count_entries(const char *path) {
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    size_t count = 0;
    for (const char *name; folder && (name = g_dir_read_name(folder)); count++) {
        g_autofree char *below = g_build_filename(path, name, NULL);
        count += count_entries(below);
    }
    return count;
}

/* vLLM warns only once for each Triton kernel, and never of DeepGEMM, but each compiler leaves
 * files. DeepGEMM's are in the server's cache unless the user has named a folder for them. */
size_t vllm_server_compilations(const struct server *server) {
    g_autofree char *cache = xasprintf("%s/cache", server->folder);
    g_autofree char *text = server_log_text(server->log_path, server->log_start);
    const char *deep_gemm = getenv("DG_JIT_CACHE_DIR");
    return count_entries(cache) + (deep_gemm && *deep_gemm ? count_entries(deep_gemm) : 0) +
           log_late_compilations(text);
}
