#include "engine/vllm/serving_log.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "engine/layout.h"
#include "engine/vllm/foreign.h"
#include "engine/vllm/log_lines.h"
#include "engine/vllm/lora_layers.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_PATH_BYTES = 4096,
    MAX_BACKENDS = 64,
};

static const struct phrase {
    const char *words;
    bool loaded;
    bool lora; /* the name has no fields to find it by */
} phrases[] = {
    {"Config file not found at", false},
    {"Using configuration from", true},
    {"Using SSM config from", true},
    {"No LoRA kernel configs found in", false, true},
    {"Using tuned LoRA kernel configs from", true, true},
};
static const char device_field[] = ",device_name=";

struct scan {
    struct serving_log *log;
    size_t broken; /* names that are cut short, or that no message introduces */
    bool sglang;   /* the current line is */
};

static void free_file(void *item) {
    struct logged_file *file = item;
    free(file->name);
    free(file->path);
    free(file);
}

struct serving_log serving_log_new(void) {
    return (struct serving_log){g_ptr_array_new_with_free_func(free_file),
                                g_hash_table_new(g_str_hash, g_str_equal),
                                g_array_new(false, true, sizeof(struct logged_backend))};
}

void serving_log_free(struct serving_log *log) {
    g_hash_table_unref(log->by_name);
    g_ptr_array_unref(log->files);
    g_array_unref(log->backends);
    plugin_log_free(&log->plugin);
}

static struct logged_file *find_file(struct serving_log *log, const char *name) {
    struct logged_file *file = g_hash_table_lookup(log->by_name, name);
    if (!file) {
        file = xcalloc(1, sizeof *file);
        file->name = xstrdup(name);
        g_ptr_array_add(log->files, file);
        g_hash_table_insert(log->by_name, file->name, file);
    }
    return file;
}

/* The name runs from `start` to the next ".json". Returns where it ends, or NULL if it is none. */
static const char *take_name(const char *path, const char *start, const struct phrase *phrase,
                             struct scan *scan) {
    const char *end = memmem(start, strnlen(start, LAYOUT_MAX_FILE_NAME), ".json", strlen(".json"));
    if (!end || !phrase)
        return NULL;
    end += strlen(".json");
    /* An older vLLM left a device's slash in the path. */
    g_autofree char *name = g_strdelimit(g_strndup(start, (size_t)(end - start)), "/", '_');
    struct file_name parsed;
    struct error ignored;
    bool known = layout_parse_name(name, &parsed, &ignored);
    /* No device name has a space: this one runs into another rank's message. */
    if (known ? strpbrk(parsed.device, " \r\n") != NULL
              : !foreign_name_owner(name) || layout_of_name(name) || strpbrk(name, "\r\n"))
        return NULL;
    path += strspn(path, " \t\r\n,:['\"");
    path = path <= start && start - path <= MAX_PATH_BYTES ? path : start;
    struct logged_file *file = find_file(scan->log, name);
    free(file->path);
    file->path = g_utf8_make_valid(path, end - path);
    file->missed |= !phrase->loaded;
    file->loaded = phrase->loaded;
    file->foreign = !known;
    file->sglang = scan->sglang || (known && parsed.sglang_spelling);
    return end;
}

/* `field` points at ",device_name=" in the text from `path` on. Returns where to go on. */
static const char *scan_named(const char *path, const char *field, const struct phrase *phrase,
                              struct scan *scan) {
    const char *start = field;
    while (start > path && (g_ascii_isalnum(start[-1]) || strchr("_,=", start[-1])))
        start--;
    const char *end = take_name(path, start + strspn(start, ","), phrase, scan);
    scan->broken += !end;
    return end ? end : field + strlen(device_field);
}

static const char *scan_lora(const char *path, const struct phrase *phrase, struct scan *scan) {
    const char *start = memmem(path, strnlen(path, MAX_PATH_BYTES), ".json", strlen(".json"));
    while (start && start > path && !strchr("/ ", start[-1]))
        start--;
    const char *end = start ? take_name(path, start, phrase, scan) : NULL;
    scan->broken += !end;
    return end ? end : path;
}

/* A path belongs to the phrase that came last: ranks that share a pipe interleave their lines. */
static void scan_files(const char *text, struct scan *scan) {
    const char *path = text;
    const struct phrase *last = NULL;
    scan->sglang = strstr(text, "/sglang/srt/") || strstr(text, "default MoE kernel config");
    for (const char *next = text; (next = strpbrk(next, "CUN,"));) {
        const struct phrase *phrase = phrases;
        while (phrase < phrases + ARRAY_LENGTH(phrases) && !text_starts_with(next, phrase->words))
            phrase++;
        if (phrase < phrases + ARRAY_LENGTH(phrases)) {
            last = phrase;
            next += strlen(phrase->words);
            path = next = phrase->lora ? scan_lora(next, phrase, scan) : next;
        } else if (text_starts_with(next, device_field)) {
            path = next = scan_named(path, next, last, scan);
        } else {
            next++;
        }
    }
}

static void scan_backends(const char *text, GArray *backends) {
    static GRegex *row;
    if (!row)
        row = g_regex_new("\\b(linear|moe) +\\| +(\\d{1,6}) \\| (\\w+)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(row, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_auto(GStrv) cells = g_match_info_fetch_all(match);
        struct logged_backend found = {.count = strtol(cells[2], NULL, 10)};
        g_strlcpy(found.kind, cells[1], sizeof found.kind);
        g_strlcpy(found.name, cells[3], sizeof found.name);
        bool known = text_equal(found.name, "unquantized");
        for (size_t i = 0; i < backends->len; i++)
            known |= text_equal(g_array_index(backends, struct logged_backend, i).name, found.name);
        if (!known && backends->len < MAX_BACKENDS)
            g_array_append_val(backends, found);
    }
}

static int64_t argument(const char *text, const char *key, int64_t fallback) {
    const char *at = strstr(text, key);
    int64_t value = at ? strtol(at + strlen(key), NULL, 10) : 0;
    return value > 0 && value <= MAX_DIMENSION ? value : fallback;
}

static bool take_line(const char *text, void *context, struct error *error) {
    struct scan *scan = context;
    struct serving_log *log = scan->log;
    /* The plugin may name a damaged table, which is no file that vLLM missed. */
    if (!plugin_log_scan(&log->plugin, text))
        scan_files(text, scan);
    scan_backends(text, log->backends);
    log->default_lora |= strstr(text, "Using default LoRA kernel configs") != NULL;
    if (strstr(text, "non-default args")) {
        log->tp = argument(text, "'tensor_parallel_size': ", 1);
        log->dp = argument(text, "'data_parallel_size': ", 1);
        log->lora_rank = argument(text, "'max_lora_rank': ", LORA_DEFAULT_RANK);
        log->max_loras = argument(text, "'max_loras': ", 1);
    }
    return log->files->len <= MAX_CAMPAIGN_CELLS ||
           error_set(error, ERROR_INPUT, "it names more than %d config files", MAX_CAMPAIGN_CELLS);
}

bool serving_log_read(struct serving_log *log, const char *path, struct error *error) {
    static const char *const words[] = {"device_name",       "LoRA kernel configs",
                                        "non-default args",  "linear  ",
                                        " linear |",         " moe  ",
                                        "tunefleet plugin ", NULL};
    struct scan scan = {log};
    bool ok = log_lines_read(path, &(struct log_reader){words, take_line, &scan}, error);
    if (ok && scan.broken)
        log_warning("%s: left out %zu config file name%s without a whole message from vLLM on the "
                    "same line; was the log wrapped or cut?",
                    path, scan.broken, text_plural(scan.broken));
    return ok;
}
