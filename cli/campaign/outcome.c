#include "cli/campaign/outcome.h"

#include "cli/export/figures.h"
#include "cli/export/suggest.h"
#include "cli/say.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/table.h"
#include "common/kernel/kernel.h"

#include <stdlib.h>

const struct option_spec outcome_options[] = {
    {"breakdown", OPTION_FLAG, NULL, "show where the campaign's time went"},
    {0},
};

static long long count(const json_t *figures, const char *key) {
    return (long long)json_get_int(figures, key, 0);
}

/* Largest first, leaving out what would print as 0.0. */
static void print_breakdown(const json_t *seconds) {
    json_t *left = json_deep_copy(seconds), *value;
    json_object_del(left, "compile");
    struct text line = {0};
    for (;;) {
        const char *name, *largest = NULL;
        double most = 0.05;
        json_object_foreach (left, name, value) {
            if (json_number_value(value) >= most)
                most = json_number_value(value), largest = name;
        }
        if (!largest)
            break;
        text_printf(&line, "%s%s %.1f", line.length ? ", " : "", largest, most);
        json_object_del(left, largest);
    }
    if (line.length) {
        text_scrub(line.data, false);
        double compiling = json_get_real(seconds, "compile", 0);
        if (compiling >= 0.05)
            text_printf(&line, "; and %.1f compiling, in parallel", compiling);
        printf("Where the time went, in seconds: %s.\n", line.data);
    }
    text_free(&line);
    json_decref(left);
}

static void print_counts(const json_t *status, double seconds) {
    const json_t *figures = json_object_get(status, "progress");
    char duration[32];
    printf("Campaign %lld: %lld of %lld cells validated in %s", count(status, "campaign"),
           count(figures, "cells_done"), count(figures, "cells"), text_duration(seconds, duration));
    if (count(figures, "cells_reused"))
        printf(", %lld from earlier work", count(figures, "cells_reused"));
    long long binaries = count(figures, "binaries"), trials = count(figures, "trials");
    printf(" (%lld binar%s, %lld trial%s).\n", binaries, binaries == 1 ? "y" : "ies", trials,
           text_plural((uint64_t)trials));

    json_t *failures = json_deep_copy(json_object_get(figures, "failures"));
    json_object_del(failures, "skipped");
    if (json_object_size(failures)) {
        char *list = json_describe(failures);
        text_scrub(list, false);
        printf("Trials that failed, and cannot win: %s.\n", list);
        free(list);
    }
    json_decref(failures);
}

static void add_regression(struct table *table, const json_t *cell) {
    static const char *const times[] = {"before_us", "after_us", "retuned_us"};
    struct error ignored;
    struct kernel *kernel = kernel_open(json_get_string(cell, "kernel", ""), &ignored);
    g_autofree char *label =
        problem_label(json_object_get(cell, "problem"), kernel ? kernel->manifest : NULL);
    char buffer[FIGURE_SIZE];
    table_cell(table, "%s", json_get_string(cell, "kernel", ""));
    table_cell(table, "%s", label);
    table_cell(table, "%lld", count(cell, "batch"));
    table_cell(table, "%s", json_get_string(cell, "verdict", ""));
    for (size_t i = 0; i < ARRAY_LENGTH(times); i++)
        table_cell(table, "%s", figure_time(json_get_real(cell, times[i], 0), buffer));
    kernel_free(kernel);
}

static void print_regressions(const json_t *cells) {
    struct table *table = NULL;
    size_t index, worse = 0;
    json_t *cell;
    json_array_foreach (cells, index, cell) {
        if (text_equal(json_get_string(cell, "verdict", ""), "same"))
            continue;
        if (worse++ == 0)
            table = table_new("kernel|shape|>M|verdict|>before us|>now us|>retuned us");
        add_regression(table, cell);
    }
    if (table)
        table_finish(table, stdout);
    printf("%zu of %zu entries got worse%s.\n", worse, json_array_size(cells),
           worse ? " and were tuned again" : "");
}

static void print_environment(const json_t *environment) {
    const json_t *hosts = json_object_get(environment, "hosts");
    g_autofree char *stack = json_describe(json_object_get(environment, "stack"));
    struct text line = {0};
    text_printf(&line, "Checked with %s", *stack ? stack : "an unknown toolchain");
    for (size_t i = 0; i < json_array_size(hosts); i++)
        text_printf(&line, "%s%s", i ? ", " : " on ", json_string_value(json_array_get(hosts, i)));
    text_printf(&line, ".");
    say_line(&line);
}

void outcome_print(const json_t *status, const struct options *options, double seconds) {
    print_counts(status, seconds);
    if (options_given(options, "breakdown"))
        print_breakdown(json_object_get(json_object_get(status, "progress"), "seconds"));
    const json_t *rechecked = json_object_get(json_object_get(status, "progress"), "recheck");
    if (json_array_size(rechecked)) {
        print_environment(json_object_get(json_object_get(status, "progress"), "environment"));
        print_regressions(rechecked);
    }
    /* A command with --out exports by itself. */
    if (!json_get_bool(status, "changed") || options_declared(options, "out"))
        return;
    say("It made release %lld. To write its files:", count(status, "release"));
    suggest_export(options, count(status, "release"), NULL);
}
