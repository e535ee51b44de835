#include "cli/export/summary.h"

#include "cli/export/advice.h"
#include "cli/export/choices.h"
#include "cli/export/suggest.h"
#include "cli/say.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/table.h"
#include "common/release/release_json.h"
#include "engine/verdict/wording.h"

#include <stdlib.h>

enum {
    LISTED_BATCHES = 10
};

static void add_serve_commands(struct summary *summary, const json_t *models) {
    summary->serve = arena_array(&summary->arena, json_array_size(models), sizeof *summary->serve);
    size_t i;
    json_t *model;
    json_array_foreach (models, i, model) {
        if (json_array_size(json_object_get(model, "serve_flags")) == 0)
            continue;
        struct text command = {0};
        suggest_serve(&command, model, true);
        summary->serve[summary->serve_count++] = (struct serve_command){
            json_get_string(model, "name", ""), arena_keep(&summary->arena, command.data, free)};
    }
}

void summary_start(struct summary *summary, const struct selection *selection,
                   const struct named_files *named, const struct options *options) {
    *summary = (struct summary){selection, named, .held_back = g_ptr_array_new()};
    struct arena *arena = &summary->arena;
    summary->figures = arena_array(arena, selection->shape_count, sizeof *summary->figures);
    for (size_t i = 0; i < selection->shape_count; i++)
        summary->figures[i] = figures_of(&selection->shapes[i], 1, arena);
    summary->overall = figures_of(selection->shapes, selection->shape_count, arena);
    add_serve_commands(summary, selection->models);
    const char *channel = selection->release->heading.channel;
    summary->channel = channel ? channel : options_text(options, "channel");
    if (selection->missing.count || selection->stale.count ||
        (selection->targets && selection->unmeasured.count)) {
        struct text command = {0};
        suggest_command(&command, options, selection->targets ? "tune" : "recheck",
                        selection->targets);
        summary->command = arena_keep(arena, text_take(&command), free);
    }
}

void summary_free(struct summary *summary) {
    file_changes_free(&summary->changes);
    g_clear_pointer(&summary->held_back, g_ptr_array_unref);
    arena_clear(&summary->arena);
}

static json_t *shapes_json(const struct summary *summary) {
    json_t *list = json_array();
    for (size_t i = 0; i < summary->selection->shape_count; i++) {
        const struct release_shape *shape = summary->selection->shapes[i];
        json_t *object = release_shape_json(shape), *names = json_array();
        for (size_t j = 0; j < summary->named->count; j++)
            if (summary->named->items[j].file == shape->file)
                json_array_append_new(names, json_text(summary->named->items[j].name));
        json_object_set_new(object, "names", names);
        json_object_update_new(object, figures_json(&summary->figures[i]));
        json_array_append_new(list, object);
    }
    return list;
}

#define ROW struct serve_command
static const struct row_type SERVE_COMMAND = ROW_TYPE(COLUMN(model), COLUMN(command));
#undef ROW

static json_t *changes_json(const struct file_changes *changes) {
    static const char *const actions[] = {[FILE_WRITTEN] = "written",
                                          [FILE_UNCHANGED] = "unchanged",
                                          [FILE_REMOVED] = "removed",
                                          [FILE_RESTORED] = "restored",
                                          [FILE_CLASH] = "clash"};
    json_t *list = json_array();
    for (size_t i = 0; i < changes->count; i++) {
        const struct file_change *change = &changes->items[i];
        json_array_append_new(
            list, json_pack("{so ss so* so* so*}", "path", json_text(change->path), "action",
                            actions[change->action], "backup",
                            change->backup ? json_text(change->backup) : NULL, "kept_batches",
                            change->backup ? batches_json(&change->kept) : NULL, "reason",
                            change->reason ? json_text(change->reason) : NULL));
    }
    return list;
}

json_t *summary_json(const struct summary *summary) {
    const struct selection *selection = summary->selection;
    const struct release_heading *heading = &selection->release->heading;
    json_t *held = json_array();
    for (size_t i = 0; i < summary->held_back->len; i++)
        json_array_append_new(held, json_text(summary->held_back->pdata[i]));
    json_t *object = json_pack(
        "{so? so so so so so so so so so so so}", "release",
        heading->release ? json_integer(heading->release) : NULL, "device_model",
        json_text(heading->device_model), "channel", json_text(summary->channel), "files",
        shapes_json(summary), "overall", figures_json(&summary->overall), "missing",
        gaps_json(&selection->missing), "stale", gaps_json(&selection->stale), "unmeasured",
        gaps_json(&selection->unmeasured), "changes", changes_json(&summary->changes), "held_back",
        held, "serve", rows_json(&SERVE_COMMAND, summary->serve, summary->serve_count), "command",
        json_text(summary->command));
    json_object_set_new(object, "verdict", verdicts_json(&selection->verdicts));
    if (summary->out)
        json_object_set_new(object, "out", json_text(summary->out));
    if (summary->plugin_site)
        json_object_set_new(object, "plugin_in", json_text(summary->plugin_site));
    if (summary->installed_in)
        json_object_update_new(object, json_pack("{so sI}", "installed_in",
                                                 json_text(summary->installed_in), "installed",
                                                 (json_int_t)summary->installed));
    return object;
}

static void add_row(struct table *table, const char *kernel, const char *label,
                    const struct figures *figures, bool vendor, bool stock) {
    char buffer[FIGURE_SIZE];
    table_cell(table, "%s", kernel);
    table_cell(table, "%s", label);
    table_cell(table, "%lld/%lld", (long long)figures->measured, (long long)figures->cells);
    table_cell(table, "%s",
               figure_mean(figures, figures->default_us, figures->default_cells, buffer));
    table_cell(table, "%s", figure_time(figures->time_us, buffer));
    table_cell(table, "%s",
               figure_mean(figures, figures->vendor_us, figures->vendor_cells, buffer));
    table_cell(table, "%s", figure_ratio(figures->speedup, buffer));
    table_cell(table, "%s", figure_ratio(figures->best_speedup, buffer));
    if (vendor && figures->vendor_cells)
        table_cell(table, "%.2fx, loses %zu/%lld", figure_divide(1, figures->vendor_speedup),
                   figures->vendor_wins.count, (long long)figures->vendor_cells);
    else if (vendor)
        table_cell(table, "-");
    if (stock)
        table_cell(table, "%s", figure_ratio(figures->stock_speedup, buffer));
}

static void print_figures(const struct summary *summary) {
    const struct selection *selection = summary->selection;
    bool vendor = summary->overall.vendor_cells > 0, stock = summary->overall.stock_cells > 0;
    say("Release %lld for %s; times are geometric means over the batch sizes.\n",
        (long long)selection->release->heading.release, selection->release->heading.device_model);
    char *headings =
        xasprintf("kernel|shape|>validated|>default us|>tuned us|>vendor us|>speed-up|>best%s%s",
                  vendor ? "|against vendor" : "", stock ? "|>against stock" : "");
    struct table *table = table_new(headings);
    free(headings);
    for (size_t i = 0; i < selection->shape_count; i++)
        add_row(table, selection->shapes[i]->kernel, selection->shapes[i]->label,
                &summary->figures[i], vendor, stock);
    /* With the plugin, several rows compete for one layer, so their mean says nothing. */
    bool together = true;
    for (size_t i = 0; i < selection->shape_count; i++)
        together &= !layout_find(selection->shapes[i]->file->layout)->in_plugin;
    if (together && selection->shape_count > 1)
        add_row(table, "all", "", &summary->overall, vendor, stock);
    table_finish(table, stdout);
    g_auto(GStrv) remarks = figures_remarks(&summary->overall);
    for (size_t i = 0; together && remarks[i]; i++)
        say("%s%s", i ? "" : "\n", remarks[i]);
    putchar('\n');
}

static void print_changes(const struct summary *summary) {
    for (size_t i = 0; i < summary->changes.count; i++) {
        const struct file_change *change = &summary->changes.items[i];
        if (change->action == FILE_REMOVED)
            say("Removed %s, which this release does not have.", change->path);
        else if (change->action == FILE_RESTORED)
            say("Put back the earlier %s, which this release does not have.", change->path);
        else if (change->action == FILE_WRITTEN && change->backup)
            say("Kept %zu batch size%s of the file that was there, and a copy: %s",
                change->kept.count, text_plural(change->kept.count), change->backup);
    }
    size_t exported = file_changes_in_place(&summary->changes) - summary->installed;
    if (summary->out && exported)
        say("Wrote %zu file%s and " MANIFEST_NAME " to %s.", exported, text_plural(exported),
            summary->out);
    size_t held = summary->held_back->len;
    if (held)
        say("Held back %zu file%s with missing batch sizes, which vLLM would serve from the "
            "nearest entry; --partial writes such files.",
            held, text_plural(held));
    if (summary->installed)
        say("Installed %zu file%s in %s. A running server must be restarted to see them.",
            summary->installed, text_plural(summary->installed), summary->installed_in);
}

static void add_gaps(struct table *table, const char *state, const struct gaps *gaps) {
    for (size_t i = 0; i < gaps->count; i++) {
        const struct batches *batches = &gaps->items[i].batches;
        struct text sizes = {0};
        if (batches->count <= LISTED_BATCHES)
            batches_add_text(&sizes, batches);
        else
            text_printf(&sizes, "%zu from %lld to %lld", batches->count,
                        (long long)batches->items[0],
                        (long long)batches->items[batches->count - 1]);
        table_cell(table, "%s", state);
        table_cell(table, "%s", gaps->items[i].kernel);
        table_cell(table, "%s", gaps->items[i].label);
        table_cell(table, "%s", gaps->items[i].reason);
        table_cell(table, "%s", sizes.data);
        text_free(&sizes);
    }
}

void summary_print(const struct summary *summary, const struct options *options) {
    const struct selection *selection = summary->selection;
    if (selection->shape_count) {
        if (!summary->after_campaign)
            advice_print_verdicts(&selection->verdicts);
        print_figures(summary);
        choices_print(selection);
    }
    print_changes(summary);
    advice_print_places(summary, options);
    if (summary->after_campaign && selection->shape_count) {
        putchar('\n');
        advice_print_verdicts(&selection->verdicts);
    }
    advice_print_next(summary, options);
    if (!summary->command)
        return;
    struct table *table = table_new("cells|kernel|shape|why|batch sizes");
    add_gaps(table, "missing", &selection->missing);
    add_gaps(table, "stale", &selection->stale);
    add_gaps(table, "unmeasured", &selection->unmeasured);
    if (selection->shape_count)
        putchar('\n');
    table_finish(table, stdout);
    say("To tune them:\n    %s", summary->command);
}
