#include "cli/export/figures.h"

#include "common/base/json.h"
#include "common/base/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const double CLEARLY_SLOWER = 1.03;

struct mean {
    double log_sum, least, most;
    int64_t count;
};

struct means {
    struct mean tuned, standard, vendor, speedup, over_shipped, vendor_lead, over_stock;
};

static void add_value(struct mean *mean, double value) {
    if (!(value > 0) || !isfinite(value))
        return;
    mean->log_sum += log(value);
    mean->least = mean->count ? fmin(mean->least, value) : value;
    mean->most = fmax(mean->most, value);
    mean->count++;
}

static double mean_of(const struct mean *mean) {
    return mean->count ? exp(mean->log_sum / (double)mean->count) : 0;
}

static void count_text(struct text_counts *counts, const char *text) {
    if (!*text)
        return;
    size_t i = 0;
    while (i < counts->count && !text_equal(counts->items[i].text, text))
        i++;
    if (i == counts->count)
        ARRAY_APPEND(counts->items, counts->count)->text = text;
    counts->items[i].cells++;
}

struct entry_ratios figure_ratios(const struct release_entry *entry) {
    return (struct entry_ratios){
        .speedup = figure_divide(entry->default_us, entry->time_us),
        .eager_speedup = figure_divide(entry->default_eager_us, entry->eager_us),
        .shipped_speedup = figure_divide(entry->shipped_us, entry->time_us),
        .tflops = figure_divide((double)entry->flops / 1e6, entry->time_us),
        .gb_per_s = figure_divide((double)entry->bytes / 1e3, entry->time_us),
        .stock_speedup = figure_divide(entry->stock.us, entry->stock.served_us),
        .over_floor = figure_divide(entry->time_us, entry->stock.floor_us),
    };
}

static void add_entry(struct figures *figures, struct means *means,
                      const struct release_entry *entry) {
    figures->cells++;
    figures->wrong_cells += entry->wrong_in != 0;
    if (!entry->measured)
        return;
    add_value(&means->tuned, entry->time_us);
    add_value(&means->standard, entry->default_us);
    add_value(&means->vendor, entry->vendor_us);
    struct entry_ratios ratios = figure_ratios(entry);
    add_value(&means->speedup, ratios.speedup);
    add_value(&means->over_shipped, ratios.shipped_speedup);
    add_value(&means->vendor_lead, figure_divide(entry->time_us, entry->vendor_us));
    add_value(&means->over_stock, ratios.stock_speedup);
    figures->default_references += text_equal(entry->reference, "default");
    figures->slow_shipped += figure_divide(entry->shipped_us, entry->default_us) > CLEARLY_SLOWER;
    figures->old_checks += entry->checks == 0;
    figures->largest_error = fmax(figures->largest_error, entry->error);
    struct batches *wins = &figures->vendor_wins, *hidden = &figures->launch_hides_gain;
    if (entry->vendor_wins)
        *ARRAY_APPEND(wins->items, wins->count) = entry->batch;
    if (entry->launch_hides_gain)
        *ARRAY_APPEND(hidden->items, hidden->count) = entry->batch;
    if (!(entry->vendor_us > 0))
        count_text(&figures->vendor_notes,
                   entry->vendor_note ? entry->vendor_note : "it was not timed");
    count_text(&figures->caveats, json_get_string(entry->notes, "caveat", ""));
    count_text(&figures->vllm_versions, json_get_string(entry->notes, "vllm_version", ""));
}

struct figures figures_of(const struct release_shape *const *shapes, size_t count,
                          struct arena *arena) {
    struct figures figures = {0};
    struct means means = {0};
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < shapes[i]->entry_count; j++)
            if (shapes[i]->entries[j].in_file)
                add_entry(&figures, &means, &shapes[i]->entries[j]);
    figures.measured = means.tuned.count;
    figures.default_cells = means.standard.count;
    figures.shipped_cells = means.over_shipped.count;
    figures.vendor_cells = means.vendor.count;
    figures.default_us = mean_of(&means.standard);
    figures.time_us = mean_of(&means.tuned);
    figures.vendor_us = mean_of(&means.vendor);
    figures.speedup = mean_of(&means.speedup);
    figures.least_speedup = means.speedup.least;
    figures.best_speedup = means.speedup.most;
    figures.shipped_speedup = mean_of(&means.over_shipped);
    figures.vendor_speedup = mean_of(&means.vendor_lead);
    figures.stock_cells = means.over_stock.count;
    figures.stock_speedup = mean_of(&means.over_stock);
    void *lists[] = {figures.vendor_wins.items, figures.launch_hides_gain.items,
                     figures.vendor_notes.items, figures.caveats.items,
                     figures.vllm_versions.items};
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
        arena_keep(arena, lists[i], free);
    return figures;
}

static json_t *counts_json(const struct text_counts *counts) {
    json_t *object = json_object();
    for (size_t i = 0; i < counts->count; i++)
        json_object_set_new(object, counts->items[i].text, json_integer(counts->items[i].cells));
    return object;
}

#define ROW struct figures
static const struct row_type FIGURES = ROW_TYPE(
    COLUMN(cells), COLUMN(measured), COLUMN(wrong_cells), COLUMN(default_cells),
    COLUMN(shipped_cells), COLUMN(vendor_cells), COLUMN(default_us), COLUMN(time_us),
    COLUMN(vendor_us), COLUMN(speedup), COLUMN(least_speedup), COLUMN(best_speedup),
    COLUMN(shipped_speedup), COLUMN(vendor_speedup), COLUMN(stock_cells), COLUMN(stock_speedup),
    COLUMN(default_references), COLUMN(old_checks), COLUMN(slow_shipped));
#undef ROW

json_t *figures_json(const struct figures *figures) {
    json_t *object =
        row_json_with_nulls(&FIGURES, figures,
                            "cells|measured|wrong_cells|default_cells|shipped_cells|"
                            "vendor_cells|stock_cells|default_references|old_checks|slow_shipped");
    json_object_update_new(
        object,
        json_pack("{so so so so so so}", "largest_error",
                  figures->measured ? json_real(figures->largest_error) : json_null(),
                  "vendor_wins", batches_json(&figures->vendor_wins), "launch_hides_gain",
                  batches_json(&figures->launch_hides_gain), "vendor_notes",
                  counts_json(&figures->vendor_notes), "caveats", counts_json(&figures->caveats),
                  "vllm_versions", counts_json(&figures->vllm_versions)));
    return object;
}

static void remark_on_texts(GPtrArray *remarks, const char *opening,
                            const struct text_counts *counts) {
    for (size_t i = 0; i < counts->count; i++) {
        const struct text_count *item = &counts->items[i];
        g_ptr_array_add(remarks,
                        g_strdup_printf("%s %lld cell%s: %s%s", opening, (long long)item->cells,
                                        text_plural(item->cells), item->text,
                                        text_ends_with(item->text, ".") ? "" : "."));
    }
}

static char *remark_on_vendor(const struct figures *figures) {
    size_t wins = figures->vendor_wins.count;
    double lead = figures->vendor_speedup;
    return g_strdup_printf("The vendor's library wins %zu of %lld cell%s, and is %.2fx %s overall.",
                           wins, (long long)figures->vendor_cells,
                           text_plural(figures->vendor_cells), lead > 1 ? lead : 1 / lead,
                           lead > 1 ? "faster" : "slower");
}

char **figures_remarks(const struct figures *figures) {
    GPtrArray *remarks = g_ptr_array_new();
    if (figures->wrong_cells)
        g_ptr_array_add(remarks,
                        g_strdup_printf("A later campaign found %lld of these entries to give "
                                        "wrong numbers; `tunefleet recheck` replaces them.",
                                        (long long)figures->wrong_cells));
    if (figures->old_checks)
        g_ptr_array_add(remarks,
                        g_strdup_printf("%lld of these entries had only the checks of 0.1.0; "
                                        "`tunefleet recheck` on a current worker adds the rest.",
                                        (long long)figures->old_checks));
    if (figures->default_references)
        g_ptr_array_add(remarks,
                        g_strdup_printf("%lld of these entries were validated against the kernel's "
                                        "own default config, so an error that all configs share "
                                        "would pass.",
                                        (long long)figures->default_references));
    if (figures->shipped_cells)
        g_ptr_array_add(
            remarks,
            g_strdup_printf("Speed-up over the files that vLLM ships: %.2fx on %lld cell%s.",
                            figures->shipped_speedup, (long long)figures->shipped_cells,
                            text_plural(figures->shipped_cells)));
    if (figures->slow_shipped)
        g_ptr_array_add(
            remarks, g_strdup_printf(
                         "In %lld cell%s the entry that vLLM ships is slower than its own default.",
                         (long long)figures->slow_shipped, text_plural(figures->slow_shipped)));
    if (figures->vendor_cells)
        g_ptr_array_add(remarks, remark_on_vendor(figures));
    if (!figures->stock_cells)
        remark_on_texts(remarks, "No vendor time for", &figures->vendor_notes);
    size_t hidden = figures->launch_hides_gain.count;
    if (hidden)
        g_ptr_array_add(remarks, g_strdup_printf("In %zu cell%s the launch hides over half of the "
                                                 "gain from a server without graphs.",
                                                 hidden, text_plural(hidden)));
    remark_on_texts(remarks, "For", &figures->caveats);
    g_ptr_array_add(remarks, NULL);
    return (char **)g_ptr_array_free(remarks, false);
}

const char *figure_time(double time_us, char buffer[FIGURE_SIZE]) {
    snprintf(buffer, FIGURE_SIZE, time_us <= 0 ? "-" : time_us < 10 ? "%.2f" : "%.1f", time_us);
    return buffer;
}

const char *figure_mean(const struct figures *figures, double time_us, int64_t cells,
                        char buffer[FIGURE_SIZE]) {
    return figure_time(cells == figures->measured ? time_us : 0, buffer);
}

const char *figure_ratio(double ratio, char buffer[FIGURE_SIZE]) {
    snprintf(buffer, FIGURE_SIZE, ratio > 0 ? "%.2fx" : "-", ratio);
    return buffer;
}

double figure_divide(double above, double below) {
    return above > 0 && below > 0 ? above / below : 0;
}

void batches_add_text(struct text *text, const struct batches *batches) {
    for (size_t i = 0; i < batches->count; i++)
        text_printf(text, "%s%lld", i ? "," : "", (long long)batches->items[i]);
}

json_t *batches_json(const struct batches *batches) {
    json_t *list = json_array();
    for (size_t i = 0; i < batches->count; i++)
        json_array_append_new(list, json_integer(batches->items[i]));
    return list;
}
