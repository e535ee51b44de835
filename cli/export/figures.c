#include "cli/export/figures.h"

#include "common/base/json.h"

#include <math.h>
#include <stdio.h>

struct mean {
    double log_sum, least, most;
    json_int_t count;
};

struct tally {
    json_int_t cells, wrong;
    struct mean tuned, standard, vendor, speedup, over_shipped, vendor_lead;
    double largest_error;
    json_t *lists;
};

static void add_value(struct mean *mean, double value) {
    if (!(value > 0) || !isfinite(value))
        return;
    mean->log_sum += log(value);
    mean->least = mean->count ? fmin(mean->least, value) : value;
    mean->most = fmax(mean->most, value);
    mean->count++;
}

static json_t *if_any(const struct mean *mean, double value) {
    return mean->count ? json_real(value) : json_null();
}

static json_t *mean_of(const struct mean *mean) {
    return if_any(mean, exp(mean->log_sum / fmax((double)mean->count, 1)));
}

static void count_text(json_t *counts, const char *text) {
    if (*text)
        json_object_set_new(counts, text, json_integer(json_get_int(counts, text, 0) + 1));
}

static void add_entry(struct tally *tally, const json_t *entry) {
    tally->cells++;
    tally->wrong += json_object_get(entry, "wrong_in") != NULL;
    if (!json_get_bool(entry, "measured"))
        return;
    double tuned = json_get_real(entry, "time_us", 0),
           vendor = json_get_real(entry, "vendor_us", 0);
    add_value(&tally->tuned, tuned);
    add_value(&tally->standard, json_get_real(entry, "default_us", 0));
    add_value(&tally->vendor, vendor);
    add_value(&tally->speedup, json_get_real(entry, "default_us", 0) / tuned);
    add_value(&tally->over_shipped, json_get_real(entry, "shipped_us", 0) / tuned);
    add_value(&tally->vendor_lead, vendor > 0 ? tuned / vendor : 0);
    tally->largest_error = fmax(tally->largest_error, json_get_real(entry, "error", 0));
    static const char *const flags[] = {"vendor_wins", "launch_hides_gain", NULL};
    for (const char *const *flag = flags; *flag; flag++)
        if (json_get_bool(entry, *flag))
            json_array_append(json_object_get(tally->lists, *flag),
                              json_object_get(entry, "batch"));
    if (!(vendor > 0))
        count_text(json_object_get(tally->lists, "vendor_notes"),
                   json_get_string(entry, "vendor_note", "it was not timed"));
    count_text(json_object_get(tally->lists, "caveats"),
               json_get_string(json_object_get(entry, "notes"), "caveat", ""));
    count_text(json_object_get(tally->lists, "vllm_versions"),
               json_get_string(json_object_get(entry, "notes"), "vllm_version", ""));
}

json_t *figures_of_files(const json_t *files) {
    struct tally tally = {.lists =
                              json_pack("{s[] s[] s{} s{} s{}}", "vendor_wins", "launch_hides_gain",
                                        "vendor_notes", "caveats", "vllm_versions")};
    size_t i, j;
    json_t *file, *entry;
    json_array_foreach (files, i, file)
        json_array_foreach (json_object_get(file, "entries"), j, entry)
            if (json_get_bool(entry, "in_file"))
                add_entry(&tally, entry);
    json_t *figures =
        json_pack("{sI sI sI sI}", "cells", tally.cells, "measured", tally.tuned.count,
                  "shipped_cells", tally.over_shipped.count, "vendor_cells", tally.vendor.count);
    json_object_set_new(figures, "wrong_cells", json_integer(tally.wrong));
    json_object_set_new(figures, "default_cells", json_integer(tally.standard.count));
    json_object_set_new(figures, "default_us", mean_of(&tally.standard));
    json_object_set_new(figures, "time_us", mean_of(&tally.tuned));
    json_object_set_new(figures, "vendor_us", mean_of(&tally.vendor));
    json_object_set_new(figures, "speedup", mean_of(&tally.speedup));
    json_object_set_new(figures, "least_speedup", if_any(&tally.speedup, tally.speedup.least));
    json_object_set_new(figures, "best_speedup", if_any(&tally.speedup, tally.speedup.most));
    json_object_set_new(figures, "shipped_speedup", mean_of(&tally.over_shipped));
    json_object_set_new(figures, "vendor_speedup", mean_of(&tally.vendor_lead));
    json_object_set_new(figures, "largest_error", if_any(&tally.tuned, tally.largest_error));
    json_object_update_new(figures, tally.lists);
    return figures;
}

json_t *figures_of_file(const json_t *file) {
    json_t *files = json_pack("[O]", file), *figures = figures_of_files(files);
    json_decref(files);
    return figures;
}

static void remark_on_vendor(json_t *remarks, const json_t *figures) {
    size_t wins = json_array_size(json_object_get(figures, "vendor_wins"));
    long long timed = json_get_int(figures, "vendor_cells", 0);
    double lead = json_get_real(figures, "vendor_speedup", 1);
    if (timed)
        json_array_append_new(
            remarks, json_sprintf("The vendor's library wins %zu of %lld cell%s, and is %.2fx %s "
                                  "overall%s.",
                                  wins, timed, text_plural(timed), lead > 1 ? lead : 1 / lead,
                                  lead > 1 ? "faster" : "slower",
                                  lead > 1 && wins ? ": compare both end to end before you serve "
                                                     "with the tuned kernel"
                                                   : ""));
    const char *why;
    json_t *count;
    json_object_foreach (json_object_get(figures, "vendor_notes"), why, count)
        json_array_append_new(remarks, json_sprintf("No vendor time for %lld cell%s: %s%s",
                                                    json_integer_value(count),
                                                    text_plural(json_integer_value(count)), why,
                                                    text_ends_with(why, ".") ? "" : "."));
}

json_t *figures_remarks(const json_t *figures) {
    json_t *remarks = json_array(), *count;
    long long wrong = json_get_int(figures, "wrong_cells", 0);
    if (wrong)
        json_array_append_new(remarks,
                              json_sprintf("A later campaign found %lld of these entries to give "
                                           "wrong numbers; `tunefleet recheck` replaces them.",
                                           wrong));
    long long shipped = json_get_int(figures, "shipped_cells", 0);
    if (shipped)
        json_array_append_new(
            remarks, json_sprintf("Speed-up over the files that vLLM ships: %.2fx on %lld cell%s.",
                                  json_get_real(figures, "shipped_speedup", 0), shipped,
                                  text_plural(shipped)));
    remark_on_vendor(remarks, figures);
    size_t hidden = json_array_size(json_object_get(figures, "launch_hides_gain"));
    if (hidden)
        json_array_append_new(remarks,
                              json_sprintf("In %zu cell%s the launch hides over half of the gain "
                                           "from a server without graphs, as on XPU by default.",
                                           hidden, text_plural(hidden)));
    const char *caveat;
    json_object_foreach (json_object_get(figures, "caveats"), caveat, count)
        json_array_append_new(remarks,
                              json_sprintf("For %lld cell%s: %s%s", json_integer_value(count),
                                           text_plural(json_integer_value(count)), caveat,
                                           text_ends_with(caveat, ".") ? "" : "."));
    return remarks;
}

const char *figure_time(const json_t *object, const char *key, char buffer[FIGURE_SIZE]) {
    double time = json_get_real(object, key, 0);
    snprintf(buffer, FIGURE_SIZE, time <= 0 ? "-" : time < 10 ? "%.2f" : "%.1f", time);
    return buffer;
}

const char *figure_mean(const json_t *figures, const char *whose, char buffer[FIGURE_SIZE]) {
    char time[FIGURE_SIZE], cells[FIGURE_SIZE];
    snprintf(time, sizeof time, "%s_us", whose);
    snprintf(cells, sizeof cells, "%s_cells", whose);
    bool whole = json_get_int(figures, cells, 0) == json_get_int(figures, "measured", 0);
    return figure_time(whole ? figures : NULL, time, buffer);
}

const char *figure_ratio(const json_t *object, const char *key, char buffer[FIGURE_SIZE]) {
    double ratio = json_get_real(object, key, 0);
    snprintf(buffer, FIGURE_SIZE, ratio > 0 ? "%.2fx" : "-", ratio);
    return buffer;
}

void figure_add_batches(struct text *text, const json_t *batches) {
    for (size_t i = 0; i < json_array_size(batches); i++)
        text_printf(text, "%s%lld", i ? "," : "", json_integer_value(json_array_get(batches, i)));
}
