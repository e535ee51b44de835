#include "cli/prove/arms.h"

#include "cli/export/companions.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "engine/vllm/bench/bench.h"

#include <math.h>

static void add_triton_flags(GPtrArray *flags, const struct selection *selection) {
    const json_t *words = json_object_get(json_array_get(selection->models, 0), "serve_flags");
    for (size_t i = 0; i < json_array_size(words); i++)
        g_ptr_array_add(flags, g_strdup(json_string_value(json_array_get(words, i))));
}

/* A decode step has one token for each user. */
static double predict_ms(const char *kind, const struct verdict *verdict, int64_t users) {
    struct step_time time = verdict ? verdict_step(verdict, users) : (struct step_time){0};
    double own_us = text_equal(kind, "release")  ? time.advised_us
                    : text_equal(kind, "triton") ? time.untuned_us
                                                 : time.tuned_us;
    /* A verdict for the plugin has no times of Triton by itself. */
    bool known = time.stock_us > 0 && (text_equal(kind, "release") || !verdict->plugin);
    return known && !text_equal(kind, "stock") ? (own_us - time.stock_us) / 1e3 : NAN;
}

struct arm_serving arm_serving_of(const char *kind, const struct selection *selection,
                                  const struct proof *proof) {
    const struct verdict *verdict = selection->verdicts.count ? selection->verdicts.items : NULL;
    bool keeps_stock = verdict && verdict->advice == ADVICE_KEEP_STOCK;
    struct arm_serving serving = {g_ptr_array_new_with_free_func(g_free),
                                  text_equal(kind, "triton-tuned") ||
                                      (text_equal(kind, "release") && !keeps_stock)};
    serving.plugin = verdict && verdict->plugin && text_equal(kind, "release");
    if (keeps_stock && text_equal(kind, "release"))
        log_info("The verdict is to keep stock, so the release arm is a second stock server; "
                 "--arms stock,triton-tuned tests that verdict.");
    for (size_t i = 0; i < proof->load_count; i++)
        serving.predicted_ms[i] = predict_ms(kind, verdict, proof->loads[i].users);
    for (size_t i = 0; verdict && text_equal(kind, "release") && verdict->flags[i]; i++)
        g_ptr_array_add(serving.flags, g_strdup(verdict->flags[i]));
    if (text_starts_with(kind, "triton"))
        add_triton_flags(serving.flags, selection);
    g_ptr_array_add(serving.flags, NULL);
    return serving;
}

static void add_companions(GArray *files, const struct selection *selection,
                           const struct options *options, const struct release_file *file) {
    struct named_files named = {0};
    *ARRAY_APPEND(named.items, named.count) =
        (struct named_file){file, layout_find(file->layout), xstrdup(file->name)};
    companions_add(selection, options, &named);
    for (const struct named_file *each = named.items; each < named.items + named.count; each++)
        g_array_append_vals(
            files, &(struct bench_file){each->layout, each->file->name, each->file->content}, 1);
    named_files_free(&named);
}

GArray *arm_release_files(const struct selection *selection, const struct options *options) {
    GArray *files = g_array_new(false, false, sizeof(struct bench_file));
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < selection->shape_count; i++) {
        const struct release_file *file = selection->shapes[i]->file;
        const struct layout *layout = layout_find(file->layout);
        if (!layout_reaches_server(layout) || !g_hash_table_add(seen, (char *)file->name))
            continue;
        if (file->wrong_in ||
            (!layout->in_plugin && g_hash_table_contains(selection->truncated, file)))
            log_warning("%s is left out, as `export` leaves it out: it %s", file->name,
                        file->wrong_in ? "holds an entry that gives wrong results"
                                       : "lacks batch sizes; give the --batch-sizes that it has");
        else
            add_companions(files, selection, options, file);
    }
    return files;
}
