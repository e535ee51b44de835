/* The one Python process that loads every server (load.py). */
#include "engine/vllm/bench/state.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* A failing server needs a moment to log why. */
static const double LAST_WORDS_SECONDS = 2;
static const double NOTICE_SECONDS = 30;

bool client_start(struct bench *bench, struct error *error) {
    g_autofree char *script = xasprintf("%s/load.py", bench->request->scratch);
    g_autoptr(GPtrArray) variables = words_new();
    words_extend(variables, bench->servers[0].variables);
    words_add(variables, "OPENAI_API_KEY");
    g_ptr_array_add(variables, NULL);
    const char *argv[] = {bench->request->vllm->python, script, NULL};
    unlink(bench->client_log);
    return script_write("load.py", script, error) &&
           process_start(&bench->client,
                         &(struct process_options){argv, (const char *const *)variables->pdata,
                                                   .pipes = true, .log_path = bench->client_log},
                         error);
}

/* What ends the client may be ending the servers too, and their cause says more. */
static bool client_fail(struct bench *bench, struct error *error) {
    process_wait(&bench->client, LAST_WORDS_SECONDS, NULL);
    g_autofree char *text = server_log_text(bench->client_log, 0), *cause = server_log_cause(text);
    return vllm_servers_watch(bench, error) &&
           error_set(error, ERROR_FAILED, "vLLM's benchmark client ended; %s. Its log is %s", cause,
                     bench->client_log);
}

static bool request_fail(struct bench *bench, const struct server *server, const char *reason,
                         struct error *error) {
    for (double end = clock_now() + LAST_WORDS_SECONDS; clock_now() < end; clock_sleep(0.05))
        if (!vllm_servers_watch(bench, error))
            return false;
    g_autofree char *what = xasprintf("failed a request (%.600s)", reason);
    return vllm_server_fail(server, what, error);
}

/* A server that compiles has not hung, so its time starts again. */
static bool await_line(struct bench *bench, const struct server *server, struct text *line,
                       struct error *error) {
    double limit = server->ready ? bench->request->round_seconds : bench->request->start_seconds;
    double start = clock_now(), deadline = start + limit, notice = start + NOTICE_SECONDS;
    size_t compilations = server->ready ? vllm_server_compilations(server) : 0;
    while (!line->length || line->data[line->length - 1] != '\n') {
        char chunk[16384];
        if (!vllm_servers_watch(bench, error))
            return false;
        if (poll(&(struct pollfd){bench->client.output, POLLIN, 0}, 1, 100) > 0) {
            ssize_t length = read(bench->client.output, chunk, sizeof chunk);
            if (length <= 0)
                return client_fail(bench, error);
            text_add(line, chunk, (size_t)length);
        } else if (clock_now() > deadline) {
            size_t now = server->ready ? vllm_server_compilations(server) : 0;
            g_autofree char *what = xasprintf("hung: no answer within %g s", limit);
            if (now == compilations)
                return vllm_server_fail(server, what, error);
            compilations = now, deadline = clock_now() + limit;
        } else if (server->ready && clock_now() > notice) {
            log_info("%s has been at this round for %.0f s.", server->label, clock_now() - start);
            notice += NOTICE_SECONDS;
        }
    }
    return true;
}

/* Takes over `question`. */
static json_t *ask(struct bench *bench, const struct server *server, json_t *question,
                   struct error *error) {
    json_object_update_new(question,
                           json_pack("{si ss}", "port", server->port, "name", server->name));
    g_autofree char *text = json_compact(question);
    json_decref(question);
    struct text line = {0};
    bool ok = (dprintf(bench->client.input, "%s\n", text) > 0 || client_fail(bench, error)) &&
              await_line(bench, server, &line, error);
    json_t *answer = ok ? json_parse(line.data, line.length, error) : NULL;
    text_free(&line);
    if (ok && !answer)
        client_fail(bench, error);
    if (!json_object_get(answer, "error"))
        return answer;
    request_fail(bench, server, json_get_string(answer, "error", ""), error);
    json_decref(answer);
    return NULL;
}

bool client_is_ready(struct bench *bench, struct server *server, struct error *error) {
    json_t *answer = ask(bench, server, json_pack("{ss}", "operation", "ready"), error);
    server->ready = json_get_bool(answer, "ready");
    json_decref(answer);
    return answer;
}

static void read_round(const json_t *answer, int64_t users, struct bench_round *round) {
    round->seconds = json_get_real(answer, "seconds", 0);
    round->first_token = xcalloc((size_t)users, sizeof *round->first_token);
    round->whole = xcalloc((size_t)users, sizeof *round->whole);
    for (size_t user = 0; user < (size_t)users; user++) {
        const json_t *request = json_array_get(json_object_get(answer, "requests"), user);
        const json_t *gaps = json_object_get(request, "itl");
        round->first_token[user] = json_get_real(request, "ttft", 0);
        round->whole[user] = json_get_real(request, "latency", 0);
        for (size_t i = 0; i < json_array_size(gaps); i++)
            *ARRAY_APPEND(round->gaps, round->gap_count) =
                json_number_value(json_array_get(gaps, i));
    }
}

static bool keep_round(const struct bench *bench, const json_t *record, struct error *error) {
    g_autofree char *path = xasprintf("%s/" ROUNDS_FILE, bench->request->logs);
    FILE *file = fopen(path, "ae");
    bool ok = file && json_dumpf(record, file, JSON_COMPACT | JSON_REAL_PRECISION(7)) == 0 &&
              fputc('\n', file) != EOF;
    return (file && fclose(file) == 0 && ok) ||
           error_errno(error, ERROR_FAILED, "cannot write %s", path);
}

bool bench_run_round(struct bench *bench, size_t arm, int64_t users, int64_t seed,
                     const char *purpose, struct bench_round *round, struct error *error) {
    const struct server *server = &bench->servers[arm];
    size_t before = vllm_server_compilations(server);
    *round = (struct bench_round){0};
    json_t *answer =
        ask(bench, server,
            json_pack("{ss sI sI sI sI sI}", "operation", "load", "users", (json_int_t)users,
                      "seed", (json_int_t)seed, "input", (json_int_t)bench->request->input_tokens,
                      "output", (json_int_t)bench->request->output_tokens, "vocabulary",
                      (json_int_t)bench->vocabulary),
            error);
    if (!answer)
        return false;
    round->compiled = vllm_server_compilations(server) != before;
    read_round(answer, users, round);
    json_t *record = json_pack("{ss sI ss sb}", "arm", server->label, "users", (json_int_t)users,
                               "purpose", purpose, "compiled", round->compiled);
    json_object_update_new(record, answer);
    bool ok = keep_round(bench, record, error);
    json_decref(record);
    return ok;
}

void bench_round_free(struct bench_round *round) {
    free(round->first_token);
    free(round->whole);
    free(round->gaps);
    *round = (struct bench_round){0};
}

char **bench_greedy_texts(struct bench *bench, size_t arm, struct error *error) {
    json_t *answer =
        ask(bench, &bench->servers[arm], json_pack("{ss}", "operation", "greedy"), error);
    const json_t *given = json_object_get(answer, "texts");
    char **texts = answer ? g_new0(char *, json_array_size(given) + 1) : NULL;
    for (size_t i = 0; texts && i < json_array_size(given); i++)
        texts[i] = g_strdup(json_string_value(json_array_get(given, i)));
    json_decref(answer);
    return texts;
}
