#include "cli/prove/wording.h"

#include "common/base/memory.h"
#include "common/base/table.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static const char ARM_HEADINGS[] = "arm|its own flags|kernels|>our files loaded|greedy answers";
static const char FIGURE_HEADINGS[] =
    ">users|arm|>tokens/s|>first token ms|>per token ms|>between tokens ms";
static const char COMPARISON_HEADINGS[] =
    ">users|arm|against|>throughput|>interval|verdict|>between tokens|>predicted";

/* Each table is an array of its cells, row by row. */
#define ADD_CELL(cells, ...) g_ptr_array_add((cells), xasprintf(__VA_ARGS__))

static const char *or_dash(const char *text) {
    return text && *text ? text : "-";
}

static void arm_cells(GPtrArray *cells, const struct proof *proof) {
    for (const struct proof_arm *arm = proof->arms; arm < proof->arms + proof->arm_count; arm++) {
        ADD_CELL(cells, "%s", arm->label);
        ADD_CELL(cells, "%s", or_dash(arm->flags));
        ADD_CELL(cells, "%s", or_dash(arm->kernels));
        ADD_CELL(cells, "%" PRId64, arm->files_loaded);
        if (!arm->answers || arm == &proof->arms[proof_baseline(proof)])
            ADD_CELL(cells, "-");
        else
            ADD_CELL(cells, "%s%" PRId64 " of %" PRId64 " the same, %" PRId64 " begin alike",
                     proof_answers_differ(arm) ? "DIFFER: " : "", arm->same_answers, arm->answers,
                     arm->alike_answers);
    }
}

static void figure_cells(GPtrArray *cells, const struct proof *proof) {
    static const int decimals[METRIC_COUNT] = {0, 1, 2, 2};
    for (size_t i = 0; i < proof->load_count; i++) {
        for (size_t arm = 0; arm < proof->arm_count; arm++) {
            ADD_CELL(cells, "%" PRId64, proof->loads[i].users);
            ADD_CELL(cells, "%s", proof->arms[arm].label);
            for (enum proof_metric metric = 0; metric < METRIC_COUNT; metric++) {
                struct interval figure = proof_figure(&proof->loads[i].series[arm], metric);
                ADD_CELL(cells, "%.*f +/- %.*f", decimals[metric], figure.median, decimals[metric],
                         figure.high - figure.median);
            }
        }
    }
}

static void add_comparison(GPtrArray *cells, const struct proof *proof,
                           const struct proof_load *load, size_t arm, size_t against) {
    struct proof_comparison compared = proof_compare(proof, load, arm, against);
    double predicted = load->series[arm].predicted_ms;
    ADD_CELL(cells, "%" PRId64, load->users);
    ADD_CELL(cells, "%s", proof->arms[arm].label);
    ADD_CELL(cells, "%s", proof->arms[against].label);
    ADD_CELL(cells, "%.2fx", compared.ratio.median);
    ADD_CELL(cells, "%.2f-%.2f", compared.ratio.low, compared.ratio.high);
    ADD_CELL(cells, "%s", proof_verdict_name(compared.verdict));
    ADD_CELL(cells, "%+.2f ms", compared.itl_change_ms);
    if (isnan(predicted) || !text_equal(proof->arms[against].kind, "stock"))
        ADD_CELL(cells, "-");
    else
        ADD_CELL(cells, "%+.2f ms", predicted);
}

static void comparison_cells(GPtrArray *cells, const struct proof *proof) {
    for (size_t against = 0; against < proof->arm_count; against++)
        for (size_t arm = 0; arm < proof->arm_count; arm++)
            for (size_t i = 0; proof_compares(proof, arm, against) && i < proof->load_count; i++)
                add_comparison(cells, proof, &proof->loads[i], arm, against);
}

static const struct {
    const char *headings;
    void (*fill)(GPtrArray *cells, const struct proof *proof);
} TABLES[] = {
    {ARM_HEADINGS, arm_cells},
    {FIGURE_HEADINGS, figure_cells},
    {COMPARISON_HEADINGS, comparison_cells},
};

static char *describe(const struct proof *proof) {
    struct text text = {0};
    text_printf(&text, "%s at tp %" PRId64 " on %s, vLLM %s, with %s weights", proof->model,
                proof->tp, proof->device, proof->vllm_version,
                proof->real_weights ? "real" : "dummy");
    if (proof->lora_rank)
        text_printf(&text, " and %" PRId64 " adapter%s of rank %" PRId64, proof->max_loras,
                    text_plural((uint64_t)proof->max_loras), proof->lora_rank);
    text_printf(&text, ".\n%" PRId64 " tokens in and %" PRId64 " out. The servers %s.",
                proof->input_tokens, proof->output_tokens,
                proof->together ? "ran side by side and were loaded in turn"
                                : "took turns by restarts");
    if (*proof->serve_flags)
        text_printf(&text, "\nEvery server had: %s", proof->serve_flags);
    text_scrub(text.data, true);
    return text_take(&text);
}

void proof_print(const struct proof *proof) {
    g_autofree char *description = describe(proof);
    printf("%s\n", description);
    for (size_t i = 0; i < ARRAY_LENGTH(TABLES); i++) {
        g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
        TABLES[i].fill(cells, proof);
        if (!cells->len)
            continue;
        struct table *table = table_new(TABLES[i].headings);
        for (guint cell = 0; cell < cells->len; cell++)
            table_cell(table, "%s", (char *)cells->pdata[cell]);
        printf("\n");
        table_finish(table, stdout);
    }
}

static void add_table(struct text *page, const char *headings, const GPtrArray *cells,
                      markdown_writer *add_escaped) {
    g_auto(GStrv) names = g_strsplit(headings, "|", -1);
    guint columns = g_strv_length(names);
    text_printf(page, "\n|");
    for (guint i = 0; i < columns; i++)
        text_printf(page, " %s |", names[i] + (*names[i] == '>'));
    text_printf(page, "\n|");
    for (guint i = 0; i < columns; i++)
        text_printf(page, "%s|", *names[i] == '>' ? "--:" : "---");
    for (guint i = 0, column = 0; i < cells->len; i++) {
        text_printf(page, column ? " " : "\n| ");
        add_escaped(page, cells->pdata[i]);
        text_printf(page, " |");
        column = column + 1 < columns ? column + 1 : 0;
    }
    text_printf(page, "\n");
}

void proof_add_markdown(struct text *page, const struct proof *proof,
                        markdown_writer *add_escaped) {
    g_autofree char *description = describe(proof);
    text_printf(page, "\nProof %" PRId64 ": ", proof->id);
    add_escaped(page, g_strdelimit(description, "\n", ' '));
    text_printf(page, "\n");
    for (size_t i = 0; i < ARRAY_LENGTH(TABLES); i++) {
        g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
        TABLES[i].fill(cells, proof);
        if (cells->len)
            add_table(page, TABLES[i].headings, cells, add_escaped);
    }
}
