#include "cli/prove/wording.h"
#include "cli/report/report.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/version.h"
#include "engine/verdict/wording.h"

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

static void add_ratio(struct text *page, double ratio) {
    char buffer[FIGURE_SIZE];
    text_printf(page, " %s |", figure_ratio(ratio, buffer));
}

/* Starts a row with the batch size, the times and the speed-ups. */
static void add_times(struct text *page, const struct release_entry *entry) {
    char standard[FIGURE_SIZE], tuned[FIGURE_SIZE], vendor[FIGURE_SIZE];
    text_printf(page, "| %lld | %s | %s | %s |", (long long)entry->batch,
                figure_time(entry->default_us, standard), figure_time(entry->time_us, tuned),
                figure_time(entry->vendor_us, vendor));
    struct entry_ratios ratios = figure_ratios(entry);
    add_ratio(page, ratios.speedup);
    add_ratio(page, ratios.eager_speedup);
}

static void add_gaps(struct text *page, const char *state, const struct gaps *gaps) {
    for (size_t i = 0; i < gaps->count; i++) {
        text_printf(page, "- **%s:** ", state);
        add_text(page, gaps->items[i].label);
        text_printf(page, " at M=");
        batches_add_text(page, &gaps->items[i].batches);
        text_printf(page, " (");
        add_text(page, gaps->items[i].reason);
        text_printf(page, ").\n");
    }
}

static void add_headline(struct text *page, const struct report *report) {
    const struct figures *overall = &report->overall;
    long long cells = overall->cells, measured = overall->measured;
    char mean[FIGURE_SIZE], least[FIGURE_SIZE], best[FIGURE_SIZE];
    if (overall->speedup > 0)
        text_printf(
            page, "- Speed-up over the default config: **%s** (geometric mean; from %s to %s).\n",
            figure_ratio(overall->speedup, mean), figure_ratio(overall->least_speedup, least),
            figure_ratio(overall->best_speedup, best));
    text_printf(page, "- Entries validated %lld/%lld", measured, cells);
    if (measured)
        text_printf(page, "; the largest relative L2 error is %.1e", overall->largest_error);
    if (measured < cells)
        text_printf(page, "; %lld imported and never measured", cells - measured);
    text_printf(page, ".\n");
    if (measured)
        text_printf(page,
                    "- Binaries that the server compiles for the measured batch sizes: %lld (%lld "
                    "with the default). Sizes between them can need more.\n",
                    (long long)report->binaries, (long long)report->default_binaries);
    g_auto(GStrv) remarks = figures_remarks(overall);
    for (size_t i = 0; remarks[i]; i++) {
        text_printf(page, "- ");
        add_text(page, remarks[i]);
        text_printf(page, "\n");
    }
    add_gaps(page, "Missing", &report->selection->missing);
    add_gaps(page, "Stale", &report->selection->stale);
}

static void add_overview(struct text *page, const struct report *report) {
    text_printf(
        page,
        "\nTimes are in microseconds on the card, and in this table geometric means over the batch "
        "sizes. The vendor's library ran on the same inputs. Eager speed-ups include the launch "
        "from Python.\n\n"
        "| kernel | shape | default | tuned | vendor | speed-up | against vendor | validated |\n"
        "|---|---|--:|--:|--:|--:|--:|--:|\n");
    for (size_t i = 0; i < report->selection->shape_count; i++) {
        const struct figures *figures = &report->figures[i];
        text_printf(page, "| ");
        add_text(page, report->selection->shapes[i]->kernel);
        text_printf(page, " | ");
        add_text(page, report->selection->shapes[i]->label);
        char standard[FIGURE_SIZE], tuned[FIGURE_SIZE], vendor[FIGURE_SIZE];
        text_printf(page, " | %s | %s | %s |",
                    figure_mean(figures, figures->default_us, figures->default_cells, standard),
                    figure_time(figures->time_us, tuned),
                    figure_mean(figures, figures->vendor_us, figures->vendor_cells, vendor));
        add_ratio(page, figures->speedup);
        add_ratio(page, figure_divide(1, figures->vendor_speedup));
        text_printf(page, " %lld/%lld |\n", (long long)figures->measured,
                    (long long)figures->cells);
    }
}

static void add_steps(struct text *page, const struct verdict *verdict, struct arena *arena) {
    text_printf(page, "\nThe tuned layers' part of one step, in milliseconds:\n\n"
                      "| M | stock | tuned kernels | change | as advised | memory floor |\n"
                      "|--:|--:|--:|--:|--:|--:|\n");
    for (size_t i = 0; i < verdict->size_count; i++) {
        struct step_time time = verdict_step(verdict, verdict->sizes[i].batch);
        char floor[FIGURE_SIZE];
        if (time.stock_us > 0)
            text_printf(page, "| %lld | %.2f | %.2f | %s | %s | %s |\n",
                        (long long)verdict->sizes[i].batch, time.stock_us / 1e3,
                        time.tuned_us / 1e3, verdict_change(time.tuned_us, time.stock_us, arena),
                        verdict_change(time.advised_us, time.stock_us, arena),
                        figure_time(time.floor_us / 1e3, floor));
    }
}

static void add_verdict(struct text *page, const struct verdict *verdict) {
    struct arena arena = {0};
    text_printf(page, "**");
    add_text(page, verdict_headline(verdict, &arena));
    text_printf(page, "**");
    for (size_t i = 0; i < verdict->part_count; i++) {
        text_printf(page, " ");
        add_text(page, verdict_part_sentence(&verdict->parts[i], &arena));
    }
    const char *prediction = verdict_prediction(verdict, &arena);
    text_printf(page, "%s%s\n", prediction ? " " : "", prediction ? prediction : "");
    if (prediction)
        add_steps(page, verdict, &arena);
    text_printf(page, "\n");
    arena_clear(&arena);
}

static void add_model(struct text *page, const struct report_model *model) {
    text_printf(page, "\n## ");
    add_text(page, model->name);
    text_printf(page, " at tp %lld%s\n\n", (long long)model->tp, model->ep ? " with EP" : "");
    if (model->batch_count)
        text_printf(page,
                    "GEMM time of one forward pass on one rank: the sum over the tuned layers. "
                    "Their entries need %lld binaries.\n\n"
                    "| M | default | tuned | vendor | speed-up | eager speed-up |\n"
                    "|--:|--:|--:|--:|--:|--:|\n",
                    (long long)model->binaries);
    else
        text_printf(page, "No batch size is measured for all of its layers, so there is no total "
                          "for a forward pass.\n");
    for (size_t i = 0; i < model->batch_count; i++) {
        add_times(page, &model->forward_pass[i]);
        text_printf(page, "\n");
    }
}

/* NULL for an entry whose export gave no time. The caller frees. */
static char *describe_source(const json_t *imported) {
    if (!imported)
        return NULL;
    struct text text = {0};
    char buffer[FIGURE_SIZE];
    text_printf(&text, "%s us in ", figure_time(json_get_real(imported, "time_us", 0), buffer));
    add_text(&text, json_get_string(imported, "source", "its export"));
    return text_take(&text);
}

static void add_notes(struct text *page, const struct release_entry *entry) {
    g_autofree char *source = describe_source(entry->imported);
    const char *notes[] = {
        entry->measured ? NULL : "imported, not measured",
        source,
        text_equal(entry->origin, "default") ? "the default" : NULL,
        text_equal(entry->origin, "shipped") ? "as vLLM ships it" : NULL,
        entry->vendor_wins ? "vendor wins" : NULL,
        entry->launch_hides_gain ? "launch hides the gain" : NULL,
        entry->stale ? "stale" : NULL,
        entry->measured && !entry->checks ? "checked by 0.1.0 only" : NULL,
    };
    const char *separator = " ";
    for (size_t i = 0; i < ARRAY_LENGTH(notes); i++) {
        if (notes[i])
            text_printf(page, "%s%s", separator, notes[i]);
        separator = notes[i] ? "; " : separator;
    }
    text_printf(page, " |\n");
}

static void add_rate(struct text *page, double rate) {
    text_printf(page, rate <= 0 ? " - |" : rate < 100 ? " %.3g |" : " %.0f |", rate);
}

static void add_shape(struct text *page, const struct release_shape *shape) {
    text_printf(page, "\n### ");
    add_text(page, shape->label);
    text_printf(page, "\n\n");
    add_text(page, shape->file->name);
    text_printf(page, "\n\n| M | default | tuned | vendor | speed-up | eager speed-up | over "
                      "shipped | noise | TFLOPS | GB/s | against stock | over floor | notes |\n"
                      "|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|---|\n");
    for (size_t i = 0; i < shape->entry_count; i++) {
        const struct release_entry *entry = &shape->entries[i];
        if (!entry->in_file)
            continue;
        struct entry_ratios ratios = figure_ratios(entry);
        add_times(page, entry);
        add_ratio(page, ratios.shipped_speedup);
        text_printf(page, entry->measured ? " ±%.1f%% |" : " - |",
                    50 * figure_divide(entry->high_us - entry->low_us, entry->time_us));
        add_rate(page, ratios.tflops);
        add_rate(page, ratios.gb_per_s);
        add_ratio(page, ratios.stock_speedup);
        add_ratio(page, ratios.over_floor);
        add_notes(page, entry);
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
    add_text(page, json_get_string(environment, "kernel", ""));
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

char *report_markdown(const struct report *report) {
    const struct selection *selection = report->selection;
    const struct release_heading *heading = &selection->release->heading;
    struct text page = {0};
    text_printf(&page, "# Tuned kernel configs for ");
    add_text(&page, heading->device_model);
    text_printf(&page, "\n\n");
    if (report->simulated)
        text_printf(&page, "> **Simulated.** These times say nothing about a real card.\n\n");
    for (size_t i = 0; i < selection->verdicts.count; i++)
        add_verdict(&page, &selection->verdicts.items[i]);
    add_headline(&page, report);
    add_overview(&page, report);
    if (report->proofs->len)
        text_printf(&page, "\n## In real servers\n");
    for (size_t i = 0; i < report->proofs->len; i++)
        proof_add_markdown(&page, report->proofs->pdata[i], add_text);
    for (size_t i = 0; i < report->model_count; i++)
        add_model(&page, &report->models[i]);
    text_printf(&page, "\n## Each shape\n\nNoise is the 95%% interval of the tuned time's median. "
                       "TFLOPS and GB/s are the tuned config's. Against stock compares whole "
                       "layers. Over floor is the tuned time divided by the time that the card "
                       "takes to read the cell's bytes: near 1, no config can be faster.\n");
    for (size_t i = 0; i < selection->shape_count; i++)
        add_shape(&page, selection->shapes[i]);
    text_printf(&page,
                "\n## Environment\n\nRelease %lld of %s, reported by tunefleet " TUNEFLEET_VERSION
                ".\n",
                (long long)heading->release, heading->created_at);
    for (size_t i = 0; i < report->overall.vllm_versions.count; i++) {
        const struct text_count *version = &report->overall.vllm_versions.items[i];
        text_printf(&page, "The kernels of %lld cell%s were read from vLLM ",
                    (long long)version->cells, text_plural(version->cells));
        add_text(&page, version->text);
        text_printf(&page, ".\n");
    }
    for (size_t i = 0; i < report->environments->len; i++) {
        const struct release_environment *environment = report->environments->pdata[i];
        add_environment(&page, environment->description);
    }
    return text_take(&page);
}
