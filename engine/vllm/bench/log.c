/* What a server's log tells a comparison: its files, its kernels, and why it failed. */
#include "engine/vllm/bench/state.h"

#include "common/base/memory.h"
#include "engine/config_file.h"
#include "engine/vllm/plugin_log.h"

#include <inttypes.h>
#include <string.h>

enum {
    LAST_LINES = 3,
    MAX_CAUSE_BYTES = 1000,
};

/* Colours, the process's name, and the logger's level, time and place. */
static const char PREFIX[] = "^(\\x1b\\[[0-9;]*m)*(\\(\\w+ pid=\\d+\\)(\\x1b\\[[0-9;]*m)* )?"
                             "((INFO|ERROR|CRITICAL) [-\\d]+ [:\\d]+ \\[[^]]*\\] ?)?";
static const char EXCEPTION[] = "^([\\w.]*(Error|Exception)(: |$)|[\\w. ]+: error: )";
/* The first exception after this is the cause. Cleaning up may raise more. */
static const char FATAL[] =
    "^(EngineCore|WorkerProc) (failed|encountered a fatal|hit an exception)";
/* The front end's own exceptions only say that another process failed. */
static const char CONSEQUENCE[] = "See (root cause|stack trace)|EngineDeadError|Engine core init";
/* vLLM prints the traceback of each optional module that it cannot import, and goes on. */
static const char HARMLESS_TRACEBACK[] = "was found but failed to import";
static const char MEMORY[] =
    "out of (device )?memory|OutOfMemory|Free memory|KV cache|cache blocks";
/* Each loader logs "Using ... from PATH" on a hit. */
static const char LOADED[] = "Using .* from (/.*\\.json)";
/* A row of the table "Backends selected for". */
static const char BACKEND[] = "\\] +(?!attention)\\w+ +\\| +\\d+ \\| (?!unquantized)(\\w+)";

char *server_log_text(const char *path, size_t start) {
    g_autofree char *bytes = NULL;
    gsize length = 0;
    if (!g_file_get_contents(path, &bytes, &length, NULL) || length < start)
        return g_strdup("");
    return g_utf8_make_valid(bytes + start, (gssize)(length - start));
}

static bool matches(const char *pattern, const char *text) {
    return g_regex_match_simple(pattern, text, 0, 0);
}

char *server_log_cause(const char *text) {
    g_autoptr(GRegex) prefix = g_regex_new(PREFIX, G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GRegex) exception = g_regex_new(EXCEPTION, 0, 0, NULL);
    g_autoptr(GRegex) ending = g_regex_new(FATAL, 0, 0, NULL);
    g_autofree char *bare = g_regex_replace_literal(prefix, text, -1, 0, "", 0, NULL);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(bare), "\n", -1);
    char **cause = NULL;
    bool harmless = false, fatal = false;
    for (char **line = lines; *line && !(fatal && cause); line++) {
        if (g_regex_match(ending, *line, 0, NULL))
            fatal = true, harmless = false, cause = NULL;
        harmless = harmless || strstr(*line, HARMLESS_TRACEBACK);
        if (!g_regex_match(exception, *line, 0, NULL))
            continue;
        if (!harmless && !matches(CONSEQUENCE, *line))
            cause = line;
        harmless = false;
    }
    guint count = g_strv_length(lines);
    g_autofree char *whole = NULL;
    if (!count)
        whole = g_strdup("it logged nothing");
    else if (!cause) {
        g_autofree char *last = g_strjoinv(" / ", lines + count - MIN(count, LAST_LINES));
        whole = g_strconcat("its last lines are: ", last, NULL);
    } else /* A refused setting has its reason on the next line. */
        whole = g_strjoin(
            " ", cause[0],
            strstr(cause[0], "validation error") && cause[1] ? g_strchug(cause[1]) : NULL, NULL);
    return g_strndup(whole, MAX_CAUSE_BYTES);
}

bool log_blames_memory(const char *cause) {
    return matches(MEMORY, cause);
}

size_t log_late_compilations(const char *text) {
    size_t count = 0;
    for (; (text = strstr(text, " during inference")); text++)
        count++;
    return count;
}

/* The different values of the pattern's first group in the server's log. */
static GPtrArray *collect(const struct server *server, const char *pattern) {
    g_autofree char *text = server_log_text(server->log_path, server->log_start);
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    GPtrArray *found = words_new();
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *value = g_match_info_fetch(match, 1);
        if (!g_ptr_array_find_with_equal_func(found, value, g_str_equal, NULL))
            words_add(found, "%s", value);
    }
    return found;
}

static bool is_of_release(const struct bench *bench, const char *path) {
    for (guint i = 0; i < bench->files->len; i++) {
        const struct bench_file *file = &g_array_index(bench->files, struct bench_file, i);
        g_autofree char *content = NULL;
        if (text_equal(file->name, strrchr(path, '/') + 1) &&
            g_file_get_contents(path, &content, NULL, NULL) && text_equal(content, file->content))
            return true;
    }
    return false;
}

static bool confirm_plugin(const struct bench *bench, const struct server *server, int64_t *loaded,
                           struct error *error) {
    g_autofree char *text = server_log_text(server->log_path, server->log_start);
    struct plugin_log log = {0};
    plugin_log_scan(&log, text);
    g_autofree char *fault = plugin_log_fault(&log);
    for (guint i = 0; server->plugin && i < bench->files->len; i++) {
        const struct bench_file *file = &g_array_index(bench->files, struct bench_file, i);
        if (!file->layout->in_plugin)
            continue;
        struct config_file table;
        config_file_parse(file->name, file->content, strlen(file->content), &table);
        *loaded += plugin_log_uses(&log, table.checksum);
        config_file_free(&table);
    }
    bool ran = log.tables;
    plugin_log_free(&log);
    if (server->plugin ? *loaded > 0 : !ran)
        return true;
    return error_set(error, ERROR_FAILED, "in %s, %s; see %s", server->label,
                     !server->plugin ? "a plugin of tunefleet's ran, so it is no baseline"
                     : fault         ? fault
                                     : "the plugin used none of the release's tables",
                     server->log_path);
}

bool bench_confirm_files(struct bench *bench, size_t arm, int64_t *loaded, struct error *error) {
    const struct server *server = &bench->servers[arm];
    g_autoptr(GPtrArray) paths = collect(server, LOADED);
    *loaded = 0;
    if (!confirm_plugin(bench, server, loaded, error))
        return false;
    for (guint i = 0; i < paths->len; i++) {
        if (!is_of_release(bench, paths->pdata[i]))
            continue;
        if (!server->tuned)
            return error_set(error, ERROR_FAILED,
                             "%s loaded the release's file %s, so it is no baseline; see %s",
                             server->label, (char *)paths->pdata[i], server->log_path);
        ++*loaded;
    }
    if (*loaded || !server->tuned)
        return true;
    g_autofree char *kernels = bench_kernels(bench, arm);
    return error_set(error, ERROR_FAILED,
                     "%s loaded none of the release's %u files, such as %s: it runs other kernels"
                     "%s%s%s, has other shapes, or knows the card by another name; see %s",
                     server->label, bench->files->len,
                     g_array_index(bench->files, struct bench_file, 0).name, *kernels ? " (" : "",
                     kernels, *kernels ? ")" : "", server->log_path);
}

char *bench_kernels(const struct bench *bench, size_t arm) {
    g_autoptr(GPtrArray) names = collect(&bench->servers[arm], BACKEND);
    g_ptr_array_add(names, NULL);
    return g_strjoinv(", ", (char **)names->pdata);
}
