#include "cli/export/figures.h"
#include "cli/report/report.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/version.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Text from users and workers stays text. An underscore inside a word is no markup. */
static void add_text(struct text *page, const char *words) {
    char *clean = xstrdup(words);
    text_scrub(clean, false);
    for (const char *at = clean; *at; at++) {
        bool inside = at > clean && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[1]);
        bool markup = strchr("\\`*[]<>|&~#$", *at) || (*at == '_' && !inside);
        text_printf(page, "%s%c", markup ? "\\" : "", *at);
    }
    free(clean);
}

static void add_member(struct text *page, const json_t *object, const char *key) {
    add_text(page, json_get_string(object, key, ""));
}

static void add_ratio(struct text *page, const json_t *row, const char *key) {
    char ratio[FIGURE_SIZE];
    text_printf(page, " %s |", figure_ratio(row, key, ratio));
}

static void add_times(struct text *page, const json_t *row) {
    char standard[FIGURE_SIZE], tuned[FIGURE_SIZE], vendor[FIGURE_SIZE];
    text_printf(page, " %s | %s | %s |", figure_time(row, "default_us", standard),
                figure_time(row, "time_us", tuned), figure_time(row, "vendor_us", vendor));
    add_ratio(page, row, "speedup");
    add_ratio(page, row, "eager_speedup");
}

static void add_gaps(struct text *page, const json_t *report, const char *state) {
    size_t i;
    json_t *gap;
    json_array_foreach (json_object_get(report, state), i, gap) {
        text_printf(page, "- **%c%s:** ", toupper(*state), state + 1);
        add_member(page, gap, "shape");
        text_printf(page, " at M=");
        figure_add_batches(page, json_object_get(gap, "batches"));
        text_printf(page, " (");
        add_member(page, gap, "reason");
        text_printf(page, ").\n");
    }
}

static void add_headline(struct text *page, const json_t *report) {
    const json_t *overall = json_object_get(report, "overall");
    long long cells = json_get_int(overall, "cells", 0);
    long long measured = json_get_int(overall, "measured", 0);
    char mean[FIGURE_SIZE], least[FIGURE_SIZE], best[FIGURE_SIZE];
    if (json_is_number(json_object_get(overall, "speedup")))
        text_printf(
            page, "- Speed-up over the default config: **%s** (geometric mean; from %s to %s).\n",
            figure_ratio(overall, "speedup", mean), figure_ratio(overall, "least_speedup", least),
            figure_ratio(overall, "best_speedup", best));
    text_printf(page, "- Entries validated %lld/%lld", measured, cells);
    if (measured)
        text_printf(page, "; the largest relative L2 error is %.1e",
                    json_get_real(overall, "largest_error", 0));
    if (measured < cells)
        text_printf(page, "; %lld imported and never measured", cells - measured);
    text_printf(page, ".\n");
    if (measured)
        text_printf(page,
                    "- Binaries that the server compiles for the measured batch sizes: %lld (%lld "
                    "with the default). Sizes between them can need more.\n",
                    (long long)json_get_int(report, "binaries", 0),
                    (long long)json_get_int(report, "default_binaries", 0));
    json_t *remarks = figures_remarks(overall), *remark;
    size_t i;
    json_array_foreach (remarks, i, remark) {
        text_printf(page, "- ");
        add_text(page, json_string_value(remark));
        text_printf(page, "\n");
    }
    json_decref(remarks);
    add_gaps(page, report, "missing");
    add_gaps(page, report, "stale");
}

static void add_overview(struct text *page, const json_t *files) {
    text_printf(
        page,
        "\nTimes are in microseconds on the card, and in this table geometric means over the batch "
        "sizes. The vendor's library ran on the same inputs. Eager speed-ups include the launch "
        "from Python.\n\n"
        "| kernel | shape | default | tuned | vendor | speed-up | against vendor | validated |\n"
        "|---|---|--:|--:|--:|--:|--:|--:|\n");
    size_t i;
    json_t *file;
    json_array_foreach (files, i, file) {
        text_printf(page, "| ");
        add_member(page, file, "kernel");
        text_printf(page, " | ");
        add_member(page, file, "shape");
        char standard[FIGURE_SIZE], tuned[FIGURE_SIZE], vendor[FIGURE_SIZE], speedup[FIGURE_SIZE];
        text_printf(page, " | %s | %s | %s | %s |", figure_mean(file, "default", standard),
                    figure_time(file, "time_us", tuned), figure_mean(file, "vendor", vendor),
                    figure_ratio(file, "speedup", speedup));
        double lead = json_get_real(file, "vendor_speedup", 0);
        text_printf(page, lead > 0 ? " %.2fx |" : " - |", lead > 0 ? 1 / lead : 0);
        text_printf(page, " %lld/%lld |\n", (long long)json_get_int(file, "measured", 0),
                    (long long)json_get_int(file, "cells", 0));
    }
}

static void add_command(struct text *page, const json_t *model, const char *key) {
    char *command = xstrdup(json_get_string(model, key, ""));
    text_scrub(command, false);
    text_printf(page, "%s\n", command);
    free(command);
}

static void add_comparison(struct text *page, const json_t *model) {
    if (!json_is_string(json_object_get(model, "serve_tuned"))) {
        text_printf(page, "\nNo flag is known to make vLLM use these files for this checkpoint; "
                          "`tunefleet shapes` says why.\n");
        return;
    }
    text_printf(page,
                "\nTo compare end to end, run the benchmark against each of three servers.\n\n"
                "```sh\n# 1. vLLM's own choice of kernels\n");
    add_command(page, model, "serve_stock");
    text_printf(page, "# 2. Triton without these files, and 3. again after `tunefleet export "
                      "--install`\n");
    add_command(page, model, "serve_tuned");
    text_printf(page, "# The benchmark\n");
    add_command(page, model, "benchmark");
    text_printf(page, "```\n");
}

static void add_model(struct text *page, const json_t *model, bool for_vllm) {
    const json_t *totals = json_object_get(model, "forward_pass");
    text_printf(page, "\n## ");
    add_member(page, model, "name");
    text_printf(page, " at tp %lld%s\n\n", (long long)json_get_int(model, "tp", 1),
                json_get_bool(model, "ep") ? " with EP" : "");
    if (json_array_size(totals))
        text_printf(page,
                    "GEMM time of one forward pass on one rank: the sum over the tuned layers. "
                    "Their entries need %lld binaries.\n\n"
                    "| M | default | tuned | vendor | speed-up | eager speed-up |\n"
                    "|--:|--:|--:|--:|--:|--:|\n",
                    (long long)json_get_int(model, "binaries", 0));
    else
        text_printf(page, "No batch size is measured for all of its layers, so there is no total "
                          "for a forward pass.\n");
    size_t i;
    json_t *total;
    json_array_foreach (totals, i, total) {
        text_printf(page, "| %lld |", (long long)json_get_int(total, "batch", 0));
        add_times(page, total);
        text_printf(page, "\n");
    }
    if (for_vllm)
        add_comparison(page, model);
}

static void add_notes(struct text *page, const json_t *row) {
    const char *origin = json_get_string(row, "origin", "");
    const char *notes[] = {
        json_get_bool(row, "measured") ? NULL : "imported, not measured",
        text_equal(origin, "default") ? "the default" : NULL,
        text_equal(origin, "shipped") ? "as vLLM ships it" : NULL,
        json_get_bool(row, "vendor_wins") ? "vendor wins" : NULL,
        json_get_bool(row, "launch_hides_gain") ? "launch hides the gain" : NULL,
        json_object_get(row, "stale") ? "stale" : NULL,
    };
    const char *separator = " ";
    for (size_t i = 0; i < ARRAY_LENGTH(notes); i++) {
        if (notes[i])
            text_printf(page, "%s%s", separator, notes[i]);
        separator = notes[i] ? "; " : separator;
    }
    text_printf(page, " |\n");
}

static void add_rate(struct text *page, const json_t *row, const char *key) {
    double rate = json_get_real(row, key, 0);
    text_printf(page, rate <= 0 ? " - |" : rate < 100 ? " %.3g |" : " %.0f |", rate);
}

static void add_file(struct text *page, const json_t *file) {
    text_printf(page, "\n### ");
    add_member(page, file, "shape");
    text_printf(page, "\n\n");
    add_member(page, file, "name");
    text_printf(page, "\n\n| M | default | tuned | vendor | speed-up | eager speed-up | over "
                      "shipped | noise | TFLOPS | GB/s | notes |\n"
                      "|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|---|\n");
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(file, "entries"), i, row) {
        text_printf(page, "| %lld |", (long long)json_get_int(row, "batch", 0));
        add_times(page, row);
        add_ratio(page, row, "shipped_speedup");
        double spread = json_get_real(row, "high_us", 0) - json_get_real(row, "low_us", 0);
        text_printf(page, json_get_bool(row, "measured") ? " ±%.1f%% |" : " - |",
                    50 * spread / json_get_real(row, "time_us", 1));
        add_rate(page, row, "tflops");
        add_rate(page, row, "gb_per_s");
        add_notes(page, row);
    }
}

static void add_environment(struct text *page, const json_t *environment) {
    static const char *const keys[] = {"device_name", "pci_id", "backend",
                                       "driver",      "timing", "source_hash"};
    json_t *shown = json_object(), *value;
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (*json_get_string(environment, keys[i], ""))
            json_object_set(shown, keys[i], json_object_get(environment, keys[i]));
    json_object_update(shown, json_object_get(environment, "toolchain"));
    text_printf(page, "\n| ");
    add_member(page, environment, "kernel");
    text_printf(page, " | |\n|---|---|\n");
    const char *key;
    json_object_foreach (shown, key, value) {
        char *other = json_compact(value);
        text_printf(page, "| ");
        add_text(page, key);
        text_printf(page, " | ");
        add_text(page, json_get_string(shown, key, other));
        text_printf(page, " |\n");
        free(other);
    }
    json_decref(shown);
}

char *report_markdown(const json_t *report) {
    struct text page = {0};
    text_printf(&page, "# Tuned kernel configs for ");
    add_member(&page, report, "device_model");
    text_printf(&page, "\n\n");
    if (json_get_bool(report, "simulated"))
        text_printf(&page, "> **Simulated.** These times say nothing about a real card.\n\n");
    add_headline(&page, report);
    add_overview(&page, json_object_get(report, "files"));
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(report, "models"), i, item)
        add_model(&page, item, json_get_bool(report, "for_vllm"));
    text_printf(&page, "\n## Each shape\n\nNoise is the 95%% interval of the tuned time's median. "
                       "TFLOPS and GB/s are the tuned config's.\n");
    json_array_foreach (json_object_get(report, "files"), i, item)
        add_file(&page, item);
    text_printf(
        &page,
        "\n## Environment\n\nRelease %lld of %s, reported by tunefleet " TUNEFLEET_VERSION ".\n",
        (long long)json_get_int(report, "release", 0), json_get_string(report, "created_at", ""));
    const char *key;
    json_object_foreach (json_object_get(json_object_get(report, "overall"), "vllm_versions"), key,
                         item) {
        text_printf(&page, "The kernels of %lld cell%s were read from vLLM ",
                    json_integer_value(item), text_plural(json_integer_value(item)));
        add_text(&page, key);
        text_printf(&page, ".\n");
    }
    json_object_foreach (json_object_get(report, "environments"), key, item)
        add_environment(&page, item);
    return text_take(&page);
}
