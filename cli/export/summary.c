#include "cli/export/summary.h"

#include "cli/export/advice.h"
#include "cli/export/figures.h"
#include "cli/export/manifest.h"
#include "cli/export/pasting.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/table.h"

#include <stdlib.h>

enum {
    LISTED_BATCHES = 10
};

static json_t *take_string(struct text *text) {
    json_t *string = json_text(text->data ? text->data : "");
    text_free(text);
    return string;
}

static json_t *describe_file(const json_t *file, const json_t *named) {
    json_t *names = json_array(), *other;
    size_t i;
    json_array_foreach (named, i, other)
        if (json_equal(json_object_get(other, "problem_id"), json_object_get(file, "problem_id")))
            json_array_append(names, json_object_get(other, "name"));
    json_t *described =
        json_pack("{sO sO sO sO so}", "kernel", json_object_get(file, "kernel"), "problem",
                  json_object_get(file, "problem"), "shape", json_object_get(file, "shape"),
                  "simulated", json_object_get(file, "simulated"), "names", names);
    json_object_update_new(described, figures_of_file(file));
    return described;
}

static json_t *serve_commands(const struct selection *selection) {
    json_t *commands = json_array(), *model;
    size_t i;
    json_array_foreach (selection->models, i, model) {
        struct text command = {0};
        pasting_add_serve(&command, model, true);
        if (json_array_size(json_object_get(model, "serve_flags")))
            json_array_append_new(commands,
                                  json_pack("{sO so}", "model", json_object_get(model, "name"),
                                            "command", take_string(&command)));
        text_free(&command);
    }
    return commands;
}

json_t *summary_new(const struct selection *selection, const json_t *named,
                    const struct options *options) {
    json_t *files = json_array(), *file;
    size_t i;
    json_array_foreach (selection->files, i, file)
        json_array_append_new(files, describe_file(file, named));
    json_t *summary = json_pack(
        "{sO? sO? so so so sO sO sO s[] s[] so}", "release",
        json_object_get(selection->view, "release"), "device_model",
        json_object_get(selection->view, "device_model"), "channel",
        json_text(json_get_string(selection->view, "channel", options_text(options, "channel"))),
        "files", files, "overall", figures_of_files(selection->files), "missing",
        selection->missing, "stale", selection->stale, "unmeasured", selection->unmeasured,
        "changes", "held_back", "serve", serve_commands(selection));
    struct text command = {0};
    if (selection->targets
            ? json_array_size(selection->missing) + json_array_size(selection->stale) +
                  json_array_size(selection->unmeasured)
            : json_array_size(selection->stale) + json_array_size(selection->missing))
        pasting_add_command(&command, options, selection->targets ? "tune" : "recheck",
                            selection->targets);
    json_object_set_new(summary, "command", command.data ? take_string(&command) : json_null());
    return summary;
}

static void add_row(struct table *table, const char *kernel, const char *shape,
                    const json_t *figures, bool vendor) {
    char buffer[FIGURE_SIZE];
    long long cells = json_get_int(figures, "cells", 0);
    table_cell(table, "%s", kernel);
    table_cell(table, "%s", shape);
    table_cell(table, "%lld/%lld", (long long)json_get_int(figures, "measured", 0), cells);
    table_cell(table, "%s", figure_mean(figures, "default", buffer));
    table_cell(table, "%s", figure_time(figures, "time_us", buffer));
    table_cell(table, "%s", figure_mean(figures, "vendor", buffer));
    table_cell(table, "%s", figure_ratio(figures, "speedup", buffer));
    table_cell(table, "%s", figure_ratio(figures, "best_speedup", buffer));
    if (vendor && json_get_int(figures, "vendor_cells", 0))
        table_cell(table, "%.2fx, loses %zu/%lld", 1 / json_get_real(figures, "vendor_speedup", 1),
                   json_array_size(json_object_get(figures, "vendor_wins")),
                   (long long)json_get_int(figures, "vendor_cells", 0));
    else if (vendor)
        table_cell(table, "-");
}

static void print_figures(const json_t *summary) {
    const json_t *files = json_object_get(summary, "files");
    const json_t *overall = json_object_get(summary, "overall");
    bool vendor = json_get_int(overall, "vendor_cells", 0) > 0;
    say("Release %lld for %s; times are geometric means over the batch sizes.\n",
        (long long)json_get_int(summary, "release", 0),
        json_get_string(summary, "device_model", ""));
    char *headings =
        xasprintf("kernel|shape|>validated|>default us|>tuned us|>vendor us|>speed-up|>best%s",
                  vendor ? "|against vendor" : "");
    struct table *table = table_new(headings);
    free(headings);
    size_t i;
    json_t *item;
    json_array_foreach (files, i, item)
        add_row(table, json_get_string(item, "kernel", ""), json_get_string(item, "shape", ""),
                item, vendor);
    if (json_array_size(files) > 1)
        add_row(table, "all", "", overall, vendor);
    table_finish(table, stdout);
    json_t *remarks = figures_remarks(overall);
    json_array_foreach (remarks, i, item)
        say("%s%s", i ? "" : "\n", json_string_value(item));
    json_decref(remarks);
}

static void print_changes(const json_t *summary) {
    size_t i, written = 0;
    json_t *change;
    json_array_foreach (json_object_get(summary, "changes"), i, change) {
        const char *action = json_get_string(change, "action", "");
        const char *path = json_get_string(change, "path", "");
        size_t kept = json_array_size(json_object_get(change, "kept_batches"));
        if (text_equal(action, "removed"))
            say("Removed %s, which this release does not have.", path);
        else if (text_equal(action, "restored"))
            say("Put back the earlier %s, which this release does not have.", path);
        else if (text_equal(action, "written") && json_object_get(change, "backup"))
            say("Kept %zu batch size%s of the file that was there, and a copy: %s", kept,
                text_plural(kept), json_get_string(change, "backup", ""));
        written += text_is_choice(action, "written|unchanged");
    }
    const char *out = json_get_string(summary, "out", NULL);
    const char *package = json_get_string(summary, "installed_in", NULL);
    long long installed = json_get_int(summary, "installed", 0);
    long long exported = (long long)written - installed;
    if (out && exported)
        say("Wrote %lld file%s and " MANIFEST_NAME " to %s.", exported, text_plural(exported), out);
    size_t held = json_array_size(json_object_get(summary, "held_back"));
    if (held)
        say("Held back %zu file%s with missing batch sizes, which vLLM would serve from the "
            "nearest "
            "entry; --partial writes such files.",
            held, text_plural(held));
    if (package && installed)
        say("Installed %lld file%s in %s. A running server must be restarted to see them.",
            installed, text_plural(installed), package);
}

void summary_print(const json_t *summary, const struct options *options) {
    if (json_array_size(json_object_get(summary, "files"))) {
        print_figures(summary);
        putchar('\n');
    }
    print_changes(summary);
    advice_print(summary, options);
}

static void add_sizes(struct text *text, const json_t *batches) {
    size_t count = json_array_size(batches);
    if (count <= LISTED_BATCHES)
        figure_add_batches(text, batches);
    else
        text_printf(text, "%zu from %lld to %lld", count,
                    json_integer_value(json_array_get(batches, 0)),
                    json_integer_value(json_array_get(batches, count - 1)));
}

void summary_print_gaps(const json_t *summary) {
    static const char *const states[] = {"missing", "stale", "unmeasured"};
    if (!json_is_string(json_object_get(summary, "command")))
        return;
    struct table *table = table_new("cells|kernel|shape|why|batch sizes");
    for (size_t state = 0; state < ARRAY_LENGTH(states); state++) {
        size_t i;
        json_t *gap;
        json_array_foreach (json_object_get(summary, states[state]), i, gap) {
            struct text batches = {0};
            add_sizes(&batches, json_object_get(gap, "batches"));
            table_cell(table, "%s", states[state]);
            table_cell(table, "%s", json_get_string(gap, "kernel", ""));
            table_cell(table, "%s", json_get_string(gap, "shape", ""));
            table_cell(table, "%s", json_get_string(gap, "reason", ""));
            table_cell(table, "%s", batches.data);
            text_free(&batches);
        }
    }
    if (json_array_size(json_object_get(summary, "files")))
        putchar('\n');
    table_finish(table, stdout);
    say("To tune them:\n    %s", json_get_string(summary, "command", ""));
}
