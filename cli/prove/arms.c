#include "cli/prove/arms.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "engine/vllm/bench/bench.h"

#include <math.h>

static void add_triton_flags(GPtrArray *flags, const struct selection *selection) {
    const json_t *words = json_object_get(json_array_get(selection->models, 0), "serve_flags");
    for (size_t i = 0; i < json_array_size(words); i++)
        g_ptr_array_add(flags, g_strdup(json_string_value(json_array_get(words, i))));
}

/* The release's files, with no flag that switches a backend. */
static void serve_release(struct arm_serving *serving) {
    serving->tuned = true;
}

struct arm_serving arm_serving_of(const char *kind, const struct selection *selection,
                                  const struct proof *proof) {
    struct arm_serving serving = {g_ptr_array_new_with_free_func(g_free)};
    for (size_t i = 0; i < proof->load_count; i++)
        serving.predicted_ms[i] = NAN;
    if (text_equal(kind, "release")) {
        serve_release(&serving);
    } else if (!text_equal(kind, "stock")) {
        add_triton_flags(serving.flags, selection);
        serving.tuned = text_equal(kind, "triton-tuned");
    }
    g_ptr_array_add(serving.flags, NULL);
    return serving;
}

GArray *arm_release_files(const struct selection *selection) {
    GArray *files = g_array_new(false, false, sizeof(struct bench_file));
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < selection->shape_count; i++) {
        const struct release_file *file = selection->shapes[i]->file;
        struct bench_file served = {layout_find(file->layout), file->name, file->content};
        if (!served.layout || !layout_is_served(served.layout) ||
            !g_hash_table_add(seen, (char *)file->name))
            continue;
        if (file->wrong_in || g_hash_table_contains(selection->truncated, file))
            log_warning("%s is left out, as `export` leaves it out: it %s", file->name,
                        file->wrong_in ? "holds an entry that gives wrong results"
                                       : "lacks batch sizes; give the --batch-sizes that it has");
        else
            g_array_append_val(files, served);
    }
    return files;
}
