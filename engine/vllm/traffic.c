#include "engine/vllm/traffic.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/kernel/kernel.h"
#include "engine/vllm/log_lines.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Up to about this size a step takes as long as reading the weights does. */
    FLAT_COST_BELOW = 128,
    MAX_KEYS = 24,
    LARGEST_USUAL_CAPTURE = 512,
};

static const double LEAST_SHARE = 0.005;

struct counts {
    GRegex *row, *iteration, *captures;
    GTree *tabled, *iterated; /* from a size to its steps */
    GArray *capture_sizes;    /* NULL until the log gives them */
};

static int compare_sizes(const void *left, const void *right) {
    return (left > right) - (left < right);
}

static void add_steps(GTree *steps, int64_t size, size_t count) {
    void *key = GSIZE_TO_POINTER(size);
    if (size > 0 && size <= MAX_DIMENSION && count)
        g_tree_insert(steps, key,
                      GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_tree_lookup(steps, key)) + count));
}

static int64_t padded(const struct counts *counts, int64_t tokens) {
    if (!counts->capture_sizes) {
        int64_t step = tokens <= 2 || tokens > LARGEST_USUAL_CAPTURE ? 1
                       : tokens <= 4                                 ? 4
                       : tokens <= 256                               ? 8
                                                                     : 16;
        return (tokens + step - 1) / step * step;
    }
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < counts->capture_sizes->len; i++) {
        int64_t size = g_array_index(counts->capture_sizes, int64_t, i);
        least = size >= tokens ? MIN(least, size) : least;
    }
    return least == INT64_MAX || tokens == 0 ? tokens : least;
}

static int64_t number(const GMatchInfo *match, int group) {
    g_autofree char *digits = g_match_info_fetch(match, group);
    return strtoll(digits, NULL, 10);
}

static void read_capture_sizes(struct counts *counts, const char *text) {
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(counts->captures, text, 0, &match))
        return;
    g_autofree char *list = g_match_info_fetch(match, 1);
    g_auto(GStrv) sizes = g_strsplit(list ? list : "", ",", -1);
    g_clear_pointer(&counts->capture_sizes, g_array_unref);
    counts->capture_sizes = g_array_new(false, false, sizeof(int64_t));
    for (char **size = sizes; *size; size++)
        g_array_append_vals(counts->capture_sizes, &(int64_t){strtoll(*size, NULL, 10)}, 1);
}

static bool take_line(const char *text, void *context, struct error *error) {
    (void)error;
    struct counts *counts = context;
    read_capture_sizes(counts, text);
    g_autoptr(GMatchInfo) row = NULL;
    g_autoptr(GMatchInfo) step = NULL;
    for (g_regex_match(counts->row, text, 0, &row); g_match_info_matches(row);
         g_match_info_next(row, NULL))
        add_steps(counts->tabled, number(row, 1), (size_t)number(row, 2));
    for (g_regex_match(counts->iteration, text, 0, &step); g_match_info_matches(step);
         g_match_info_next(step, NULL))
        add_steps(counts->iterated, padded(counts, number(step, 1) + number(step, 2)), 1);
    return true;
}

static gboolean add_row(void *size, void *steps, void *traffic) {
    json_array_append_new(traffic, json_pack("{sI sI}", "M", (json_int_t)GPOINTER_TO_SIZE(size),
                                             "steps", (json_int_t)GPOINTER_TO_SIZE(steps)));
    return false;
}

static GRegex *compile(const char *pattern) {
    return g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
}

json_t *traffic_read(const char *const *paths, struct error *error) {
    static const char *const words[] = {"FULL",         "PIECEWISE",           "NONE", "Iteration(",
                                        "apture sizes", "graph_capture_sizes", NULL};
    g_autoptr(GRegex) row =
        compile("\\| *\\d+ *\\| *(\\d{1,9}) *\\| *\\d+ *\\| *[A-Za-z_.]+ *\\| *(\\d{1,12}) *\\|");
    g_autoptr(GRegex) iteration =
        compile("Iteration\\(\\d+\\): \\d+ context requests, (\\d{1,9}) context tokens, \\d+ "
                "generation requests, (\\d{1,9}) generation tokens");
    g_autoptr(GRegex) captures =
        compile("(?:Capture sizes|cudagraph_capture_sizes'): \\[([\\d, ]*)\\]");
    g_autoptr(GTree) tabled = g_tree_new(compare_sizes);
    g_autoptr(GTree) iterated = g_tree_new(compare_sizes);
    json_t *traffic = json_array();
    g_autoptr(GTree) all = g_tree_new(compare_sizes);
    bool ok = true;
    for (; ok && *paths; paths++) {
        struct counts counts = {row, iteration, captures, tabled, iterated};
        ok = log_lines_read(*paths, &(struct log_reader){words, take_line, &counts}, error);
        g_clear_pointer(&counts.capture_sizes, g_array_unref);
        /* A server that writes both has told of each step twice. */
        GTree *told = g_tree_nnodes(tabled) ? tabled : iterated;
        for (GTreeNode *node = g_tree_node_first(told); node; node = g_tree_node_next(node))
            add_steps(all, (int64_t)GPOINTER_TO_SIZE(g_tree_node_key(node)),
                      GPOINTER_TO_SIZE(g_tree_node_value(node)));
        ok = ok && (g_tree_nnodes(told) ||
                    error_set(error, ERROR_INPUT,
                              "--traffic %s: the log has no sizes of steps; vLLM writes them with "
                              "--cudagraph-metrics or --enable-logging-iteration-details",
                              *paths));
        g_tree_remove_all(tabled);
        g_tree_remove_all(iterated);
    }
    g_tree_foreach(all, add_row, traffic);
    if (!ok)
        json_decref(traffic);
    return ok ? traffic : NULL;
}

struct share {
    int64_t size;
    double time;
};

static int largest_first(const void *left, const void *right) {
    const struct share *a = left, *b = right;
    return a->time != b->time ? (a->time < b->time ? 1 : -1) : a->size < b->size ? -1 : 1;
}

json_t *traffic_keys(const json_t *traffic) {
    size_t count = json_array_size(traffic);
    g_autofree struct share *shares = xcalloc(count, sizeof *shares);
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *row = json_array_get(traffic, i);
        shares[i].size = json_get_int(row, "M", 1);
        total += shares[i].time =
            json_get_real(row, "steps", 0) * (double)MAX(shares[i].size, FLAT_COST_BELOW);
    }
    json_t *keys = json_pack("[I]", (json_int_t)shares[count - 1].size);
    qsort(shares, count, sizeof *shares, largest_first);
    for (size_t i = 0; i < count && i < MAX_KEYS && shares[i].time >= LEAST_SHARE * total; i++)
        json_array_append_new(keys, json_integer(shares[i].size));
    return keys;
}
