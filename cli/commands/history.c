#include "cli/command.h"
#include "cli/export/figures.h"
#include "cli/session.h"
#include "cli/targets/targets.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/table.h"
#include "coordinator/release/view.h"

#include <stdlib.h>
#include <string.h>

enum {
    TABLE_TRIALS = 20
};

static const struct option_spec history_options[] = {
    {"csv", OPTION_FLAG, NULL, "print winners and trials as one CSV table"},
    {"limit", OPTION_INT, "N", "most trials, the newest (default: 20 in a table, else 20000)",
     .max = MAX_HISTORY_TRIALS},
    {0},
};

/* Unless --batch-sizes narrows it, every batch size that was ever tuned. */
static json_t *describe_request(const json_t *targets, const struct options *options) {
    json_t *problems = json_array(), *job, *problem;
    size_t i, j;
    json_array_foreach (json_object_get(targets, "jobs"), i, job)
        json_array_foreach (json_object_get(job, "problems"), j, problem)
            json_array_append_new(
                problems, json_pack("{sO sO sO*}", "kernel", json_object_get(job, "kernel"),
                                    "problem", json_object_get(problem, "problem"), "batches",
                                    options_given(options, "batch-sizes")
                                        ? json_object_get(problem, "batches")
                                        : NULL));
    bool whole = options_given(options, "csv") || options_given(options, "json");
    json_int_t limit = whole ? MAX_HISTORY_TRIALS : TABLE_TRIALS;
    return json_pack("{so sI}", "problems", problems, "limit",
                     options_given(options, "limit") ? options_int(options, "limit") : limit);
}

/* A member as one cell's text. The caller frees. */
static char *show(const json_t *row, const char *key) {
    json_t *value = json_object_get(row, key), *item;
    if (json_is_object(value))
        return json_describe(value);
    if (json_is_string(value) || !value || json_is_null(value))
        return xstrdup(json_get_string(row, key, ""));
    if (!json_is_array(value))
        return json_compact(value);
    struct text words = {0};
    size_t i;
    json_array_foreach (value, i, item)
        text_printf(&words, "%s%.7g", i ? " " : "", json_number_value(item));
    return text_take(&words);
}

static void print_csv_rows(const json_t *rows, const char *kind, const char *const *columns) {
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        struct text line = {0};
        text_printf(&line, "%s", kind);
        for (const char *const *column = columns; *column; column++) {
            char *field = show(row, *column);
            text_printf(&line, ",");
            text_add_csv_field(&line, field);
            free(field);
        }
        puts(line.data);
        text_free(&line);
    }
}

static void print_csv(const json_t *history) {
    static const char *const columns[] = {
        "at",         "kernel",    "problem",  "batch",   "device_model", "environment",
        "campaign",   "simulated", "config",   "time_us", "error",        "origin",
        "default_us", "vendor_us", "releases", "status",  "final",        "ragged",
        "disturbed",  "host",      "task",     "message", "samples_us",   NULL};
    printf("kind");
    for (const char *const *column = columns; *column; column++)
        printf(",%s", *column);
    putchar('\n');
    print_csv_rows(json_object_get(history, "winners"), "winner", columns);
    print_csv_rows(json_object_get(history, "trials"), "trial", columns);
}

static void add_member(struct table *table, const json_t *row, const char *key,
                       const char *if_empty) {
    char *text = show(row, key);
    table_cell(table, "%s", *text ? text : if_empty);
    free(text);
}

static bool varies(const json_t *rows, const char *key) {
    for (size_t i = 1; i < json_array_size(rows); i++)
        if (!json_equal(json_object_get(json_array_get(rows, i), key),
                        json_object_get(json_array_get(rows, 0), key)))
            return true;
    return false;
}

static void add_winner(struct table *table, const json_t *row) {
    char buffer[FIGURE_SIZE];
    add_member(table, row, "origin", "-");
    table_cell(table, "%s", figure_time(json_get_real(row, "time_us", 0), buffer));
    table_cell(table, "%s", figure_time(json_get_real(row, "default_us", 0), buffer));
    table_cell(table, "%s", figure_time(json_get_real(row, "vendor_us", 0), buffer));
    add_member(table, row, "releases", "-");
    add_member(table, row, "config", "-");
}

static void add_trial(struct table *table, const json_t *row) {
    char buffer[FIGURE_SIZE];
    table_cell(table, "%s",
               json_get_bool(row, "ragged")  ? "ragged"
               : json_get_bool(row, "final") ? "final"
                                             : "explore");
    table_cell(table, "%s%s", json_get_string(row, "status", ""),
               json_get_bool(row, "disturbed") ? " (disturbed)" : "");
    table_cell(table, "%s", figure_time(json_get_real(row, "time_us", 0), buffer));
    table_cell(table, json_is_number(json_object_get(row, "error")) ? "%.1e" : "-",
               json_get_real(row, "error", 0));
    char *config = show(row, "config");
    const char *message = json_get_string(row, "message", "");
    table_cell(table, "%s%s%.200s", *config ? config : "the vendor's library", *message ? ": " : "",
               message);
    free(config);
}

/* What all rows share goes into the title. */
static void print_table(const json_t *rows, const char *title, const char *headings,
                        void (*add_rest)(struct table *, const json_t *)) {
    static const char *const subjects[] = {"device_model", "kernel", "shape"};
    bool column[ARRAY_LENGTH(subjects)];
    struct text line = {0}, all = {0};
    text_printf(&line, "%s", title);
    text_printf(&all, "when");
    for (size_t i = 0; i < ARRAY_LENGTH(subjects); i++) {
        if ((column[i] = varies(rows, subjects[i])))
            text_printf(&all, "|%.*s", (int)strcspn(subjects[i], "_"), subjects[i]);
        else
            text_printf(&line, ", %s", json_get_string(json_array_get(rows, 0), subjects[i], ""));
    }
    text_printf(&all, "|>M|>campaign|>environment|%s", headings);
    text_scrub(line.data, false);
    printf("%s:\n", line.data);
    struct table *table = table_new(all.data);
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        add_member(table, row, "at", "-");
        for (size_t j = 0; j < ARRAY_LENGTH(subjects); j++)
            if (column[j])
                add_member(table, row, subjects[j], "-");
        add_member(table, row, "batch", "-");
        add_member(table, row, "campaign", "-");
        long long environment = json_get_int(row, "environment", 0);
        table_cell(table, environment ? "%lld%s" : "-", environment,
                   json_get_bool(row, "simulated") ? " (simulated)" : "");
        add_rest(table, row);
    }
    table_finish(table, stdout);
    text_free(&all);
    text_free(&line);
}

static void print_tables(const json_t *history) {
    const json_t *winners = json_object_get(history, "winners");
    const json_t *trials = json_object_get(history, "trials");
    if (json_array_size(winners))
        print_table(winners, "Winners", "origin|>time us|>default us|>vendor us|releases|config",
                    add_winner);
    if (json_array_size(winners) && json_array_size(trials))
        putchar('\n');
    if (json_array_size(trials))
        print_table(trials, "Trials", "phase|status|>time us|>error|config", add_trial);
}

static bool print_history(const json_t *history, const struct options *options,
                          struct error *error) {
    size_t trials = json_array_size(json_object_get(history, "trials"));
    if (options_given(options, "json"))
        json_print(history);
    else if (options_given(options, "csv"))
        print_csv(history);
    else
        print_tables(history);
    fflush(stdout);
    if (json_get_bool(history, "truncated"))
        log_info("Shown: the newest %zu trial%s; --limit and --batch-sizes change that.", trials,
                 text_plural(trials));
    return trials || json_array_size(json_object_get(history, "winners")) ||
           json_get_bool(history, "truncated") ||
           error_set(error, ERROR_FAILED,
                     "nothing is stored for these cells; give the flags that tuned them, "
                     "--quant, --kernel and --dtype included");
}

static bool run(const struct options *options, struct error *error) {
    if (options_given(options, "csv") && options_given(options, "json"))
        return error_set(error, ERROR_INPUT, "give --csv or --json, not both");
    if (!targets_given(options) && !options_given(options, "kernel"))
        return error_set(error, ERROR_INPUT,
                         "say which cells, for example with --shape 4096x7168 --batch-sizes 16");
    json_t *targets = targets_resolve(options, NULL, error);
    json_t *history =
        targets ? session_ask(options, "history", describe_request(targets, options), error) : NULL;
    bool ok = history && print_history(history, options, error);
    json_decref(history);
    json_decref(targets);
    return ok;
}

const struct command command_history = {
    .name = "history",
    .section = SECTION_RESULTS,
    .place = 3,
    .common = {.obeyed = SESSION_FLAGS "|device|json", .without_effect = "channel"},
    .summary = "show a cell's winners and trials over time",
    .example = "history --shape 4096x7168 --batch-sizes 16",
    .tables = {history_options, target_options},
    .run = run,
};
