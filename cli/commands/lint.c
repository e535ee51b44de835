#include "cli/command.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "engine/vllm/config.h"
#include "engine/vllm/loaded.h"
#include "engine/vllm/serving_log.h"

#include <stdlib.h>

static const struct option_spec lint_options[] = {
    {"log", OPTION_TEXT, "FILE", "confirm from vLLM's log that it loaded the files",
     .repeats = true},
    {0},
};

struct totals {
    size_t errors, warnings, loaded;
};

static json_t *check_files(const struct options *options, struct error *error) {
    json_t *paths = json_array(), *reports = json_array();
    bool ok = true;
    for (size_t i = 0; i < options_count(options, NULL) && ok; i++)
        ok = vllm_config_list(options_at(options, NULL, i), paths, error);
    for (size_t i = 0; i < json_array_size(paths) && ok; i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        struct vllm_config config;
        ok = vllm_config_read(path, &config, error);
        if (ok)
            json_array_append_new(
                reports, json_pack("{sosO}", "path", json_text(path), "findings", config.findings));
        vllm_config_free(&config);
    }
    json_decref(paths);
    if (ok)
        return reports;
    json_decref(reports);
    return NULL;
}

static bool check_logs(const struct options *options, json_t *reports, struct error *error) {
    json_t *logged = json_object(), *mention;
    bool ok = true;
    for (size_t i = 0; i < options_count(options, "log") && ok; i++)
        ok = vllm_log_read(options_at(options, "log", i), logged, error);
    if (ok)
        vllm_confirm_loaded(reports, logged);
    const char *file;
    json_object_foreach (logged, file, mention)
        if (ok && !json_get_bool(mention, "loaded"))
            log_warning("vLLM still misses %s", file);
    json_decref(logged);
    return ok;
}

static struct totals count(const json_t *reports) {
    struct totals totals = {0};
    size_t index, position;
    json_t *report, *finding;
    json_array_foreach (reports, index, report) {
        totals.loaded += json_get_bool(report, "loaded");
        json_array_foreach (json_object_get(report, "findings"), position, finding) {
            bool is_error = text_equal(json_get_string(finding, "severity", NULL), "error");
            ++*(is_error ? &totals.errors : &totals.warnings);
        }
    }
    return totals;
}

static void print_line(struct text *line) {
    text_scrub(line->data, false);
    puts(line->data);
    text_free(line);
}

static void print_report(const json_t *report) {
    const char *path = json_get_string(report, "path", "");
    struct text line = {0};
    size_t index;
    json_t *finding;
    json_array_foreach (json_object_get(report, "findings"), index, finding) {
        const json_t *batches = json_object_get(finding, "batches");
        text_printf(&line, "%s: %s: %s", path, json_get_string(finding, "severity", ""),
                    json_get_string(finding, "message", ""));
        for (size_t i = 0; i < json_array_size(batches); i++)
            text_printf(&line, "%s%" JSON_INTEGER_FORMAT,
                        i ? "," : " (M=", json_integer_value(json_array_get(batches, i)));
        text_printf(&line, "%s [%s]", batches ? ")" : "", json_get_string(finding, "code", ""));
        print_line(&line);
    }
    if (json_get_bool(report, "loaded")) {
        text_printf(&line, "%s: loaded from %s", path, json_get_string(report, "loaded_from", ""));
        print_line(&line);
    }
}

static void print_reports(const json_t *reports, struct totals totals, bool with_log) {
    size_t files = json_array_size(reports);
    for (size_t i = 0; i < files; i++)
        print_report(json_array_get(reports, i));
    printf("%zu file%s, %zu error%s, %zu warning%s", files, text_plural(files), totals.errors,
           text_plural(totals.errors), totals.warnings, text_plural(totals.warnings));
    if (with_log)
        printf(", %zu loaded", totals.loaded);
    printf("\n");
}

static bool run(const struct options *options, struct error *error) {
    bool with_log = options_given(options, "log");
    json_t *reports = check_files(options, error);
    if (!reports || (with_log && !check_logs(options, reports, error))) {
        json_decref(reports);
        return false;
    }
    struct totals totals = count(reports);
    json_t *output = json_pack("{sIsIso}", "errors", (json_int_t)totals.errors, "warnings",
                               (json_int_t)totals.warnings, "files", reports);
    if (options_given(options, "json"))
        json_print(output);
    else
        print_reports(reports, totals, with_log);
    json_decref(output);
    if (with_log && !totals.loaded)
        return error_set(error, ERROR_FAILED, "the log shows none of these files as loaded");
    return !totals.errors || error_set(error, ERROR_FAILED, "%s", "");
}

const struct command command_lint = {
    .name = "lint",
    .section = SECTION_DATABASE,
    .common = {.obeyed = "json", .without_effect = SESSION_FLAGS "|device|channel"},
    .summary = "check config files for what vLLM would reject, miss or compute wrongly",
    .arguments = "FILE_OR_FOLDER...",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .example = "lint tuned/ --log server.log",
    .tables = {lint_options},
    .run = run,
};
