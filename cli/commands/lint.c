#include "cli/command.h"
#include "cli/say.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "engine/vllm/loaded.h"
#include "engine/vllm/serving_log.h"

#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>

static const struct option_spec lint_options[] = {
    {"log", OPTION_TEXT, "FILE", "confirm from vLLM's log that it loaded the files",
     .repeats = true},
    {0},
};

static const char *const severities[] = {
    [SEVERITY_WARNING] = "warning", [SEVERITY_ERROR] = "error"};

struct lint {
    bool with_log;
    struct checked_file *files;
    size_t count;
    size_t errors, warnings, loaded;
};

static bool check_argument(struct lint *lint, const char *argument, struct error *error) {
    g_auto(GStrv) paths = config_file_list(argument, error);
    bool ok = paths;
    for (char **path = paths; ok && *path; path++) {
        struct checked_file *checked = ARRAY_APPEND(lint->files, lint->count);
        checked->path = xstrdup(*path);
        ok = config_file_read(*path, &checked->file, error);
    }
    return ok;
}

static bool check_logs(const struct options *options, struct lint *lint, struct error *error) {
    struct serving_log log = serving_log_new();
    bool ok = true;
    for (size_t i = 0; i < options_count(options, "log") && ok; i++)
        ok = serving_log_read(&log, options_at(options, "log", i), error);
    if (ok)
        vllm_confirm_loaded(lint->files, lint->count, &log);
    for (size_t i = 0; ok && i < log.files->len; i++) {
        const struct logged_file *file = log.files->pdata[i];
        if (!file->loaded)
            log_warning("%s still misses %s", file->sglang ? "SGLang" : "vLLM", file->name);
    }
    serving_log_free(&log);
    return ok;
}

static void print_file(const struct checked_file *checked) {
    struct text line = {0};
    for (size_t i = 0; i < checked->file.finding_count; i++) {
        const struct lint_finding *finding = &checked->file.findings[i];
        text_printf(&line, "%s: %s: %s", checked->path, severities[finding->severity],
                    finding->message);
        for (size_t j = 0; j < finding->batch_count; j++)
            text_printf(&line, "%s%" PRId64, j ? "," : " (M=", finding->batches[j]);
        text_printf(&line, "%s [%s]", finding->batch_count ? ")" : "", finding->code);
        say_line(&line);
    }
    if (checked->loaded_from) {
        text_printf(&line, "%s: loaded from %s", checked->path, checked->loaded_from);
        say_line(&line);
    }
}

static void print_text(const struct lint *lint) {
    for (size_t i = 0; i < lint->count; i++)
        print_file(&lint->files[i]);
    printf("%zu file%s, %zu error%s, %zu warning%s", lint->count, text_plural(lint->count),
           lint->errors, text_plural(lint->errors), lint->warnings, text_plural(lint->warnings));
    if (lint->with_log)
        printf(", %zu loaded", lint->loaded);
    printf("\n");
}

static json_t *finding_json(const struct lint_finding *finding) {
    json_t *batches = finding->batch_count ? json_array() : NULL;
    for (size_t i = 0; i < finding->batch_count; i++)
        json_array_append_new(batches, json_integer(finding->batches[i]));
    return json_pack("{ss ss so so*}", "severity", severities[finding->severity], "code",
                     finding->code, "message", json_text(finding->message), "batches", batches);
}

static void print_json(const struct lint *lint) {
    json_t *files = json_array();
    for (size_t i = 0; i < lint->count; i++) {
        const struct checked_file *checked = &lint->files[i];
        json_t *findings = json_array();
        for (size_t j = 0; j < checked->file.finding_count; j++)
            json_array_append_new(findings, finding_json(&checked->file.findings[j]));
        json_array_append_new(
            files,
            json_pack("{so so so* so*}", "path", json_text(checked->path), "findings", findings,
                      "loaded", lint->with_log ? json_boolean(checked->loaded_from) : NULL,
                      "loaded_from",
                      checked->loaded_from ? json_text(checked->loaded_from) : NULL));
    }
    json_t *output = json_pack("{sI sI so}", "errors", (json_int_t)lint->errors, "warnings",
                               (json_int_t)lint->warnings, "files", files);
    json_print(output);
    json_decref(output);
}

static bool report(struct lint *lint, const struct options *options, struct error *error) {
    for (size_t i = 0; i < lint->count; i++) {
        lint->errors += lint->files[i].file.errors;
        lint->warnings += lint->files[i].file.warnings;
        lint->loaded += lint->files[i].loaded_from != NULL;
    }
    (options_given(options, "json") ? print_json : print_text)(lint);
    if (lint->with_log && !lint->loaded)
        return error_set(error, ERROR_FAILED, "the log shows none of these files as loaded");
    return !lint->errors || error_set(error, ERROR_FAILED, "%s", "");
}

static bool run(const struct options *options, struct error *error) {
    struct lint lint = {options_given(options, "log")};
    bool ok = true;
    for (size_t i = 0; i < options_count(options, NULL) && ok; i++)
        ok = check_argument(&lint, options_at(options, NULL, i), error);
    ok = ok && (!lint.with_log || check_logs(options, &lint, error)) &&
         report(&lint, options, error);
    for (size_t i = 0; i < lint.count; i++) {
        free(lint.files[i].path);
        free(lint.files[i].loaded_from);
        config_file_free(&lint.files[i].file);
    }
    free(lint.files);
    return ok;
}

const struct command command_lint = {
    .name = "lint",
    .section = SECTION_BRING_UP,
    .place = 3,
    .common = {.obeyed = "json", .without_effect = SESSION_FLAGS "|device|channel"},
    .summary = "check config files for what vLLM would reject, miss or compute wrongly",
    .arguments = "FILE_OR_FOLDER...",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .example = "lint tuned/ --log server.log",
    .tables = {lint_options},
    .run = run,
};
