#include "coordinator/release/coverage.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "coordinator/release/view.h"
#include "engine/layout.h"
#include "engine/verdict/wording.h"

struct tally {
    json_int_t cells, wrong, standing[STANDING_COUNT];
};

struct survey {
    const struct release *release;
    const char *kernel; /* the only one that counts; may be NULL */
    json_t *sizes;      /* by kernel: those that `export` asks for, or null if it asks for none */
};

/* A user's own kernel is not at hand, and the plugin's count only under --plugin. */
static const json_t *sizes_of(struct survey *survey, const char *name) {
    if (!json_object_get(survey->sizes, name)) {
        struct error ignored;
        json_t *built_in = kernel_built_in_names();
        bool asked = json_contains_text(built_in, name) && !layout_serves_plugin(name);
        struct kernel *kernel = asked ? kernel_open(name, &ignored) : NULL;
        json_decref(built_in);
        json_object_set_new(survey->sizes, name, kernel ? kernel_batch_sizes(kernel) : json_null());
        kernel_free(kernel);
    }
    return json_object_get(survey->sizes, name);
}

static void count_cell(struct tally *tally, const struct release_entry *entry) {
    tally->cells++;
    tally->standing[entry_standing(entry)]++;
    tally->wrong += entry && entry->in_file && entry->wrong_in;
}

static struct tally count_model(struct survey *survey, const json_t *model) {
    struct tally tally = {0};
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    json_t *layer;
    size_t i;
    json_array_foreach (json_object_get(model, "layers"), i, layer) {
        const char *kernel = json_get_string(layer, "kernel", "");
        const json_t *problem = json_object_get(layer, "problem"),
                     *sizes = sizes_of(survey, kernel);
        g_autofree char *fields = json_canonical(problem);
        if ((survey->kernel && !text_equal(kernel, survey->kernel)) ||
            !g_hash_table_add(seen, g_strconcat(kernel, fields, NULL)))
            continue;
        const struct release_shape *shape = release_find_shape(survey->release, kernel, problem);
        for (size_t k = 0; k < json_array_size(sizes); k++)
            count_cell(&tally, shape_entry(shape, json_integer_value(json_array_get(sizes, k))));
        for (size_t k = 0; json_is_null(sizes) && shape && k < shape->entry_count; k++)
            count_cell(&tally, &shape->entries[k]);
    }
    return tally;
}

static json_t *describe(struct survey *survey, json_t *model, struct arena *arena) {
    struct tally tally = count_model(survey, model);
    json_t *alone = arena_json(arena, json_pack("[O]", model));
    struct verdicts verdicts = verdicts_of(survey->release, alone, NULL, 0, arena);
    const json_t *verdict = json_array_get(arena_json(arena, verdicts_json(&verdicts)), 0);
    const json_int_t *count = tally.standing;
    bool complete = tally.cells && count[STANDING_TUNED] == tally.cells && !tally.wrong;
    return json_pack(
        "{sO sO? sb sI sI sI sI sI sI sb sO? sO? sO?}", "model", json_object_get(model, "name"),
        "tp", json_object_get(model, "tp"), "ep", json_get_bool(model, "ep"), "cells", tally.cells,
        "tuned", count[STANDING_TUNED], "missing", count[STANDING_MISSING], "imported",
        count[STANDING_IMPORTED], "stale", count[STANDING_STALE], "wrong", tally.wrong, "complete",
        complete, "advice", json_object_get(verdict, "advice"), "verdict",
        json_object_get(verdict, "text"), "prediction", json_object_get(verdict, "prediction"));
}

json_t *release_coverage(struct db *db, int64_t release, const struct model_page *page,
                         const char *kernel, struct error *error) {
    struct arena arena = {0};
    json_t *known = arena_json(&arena, db_known_models(db, release, page, error)), *model;
    json_t *models = json_object_get(known, "items");
    struct release *part = known ? release_view_of_models(db, release, models, error) : NULL;
    json_t *answer = NULL;
    if (part) {
        struct survey survey = {part, kernel, arena_json(&arena, json_object())};
        json_t *items = json_array();
        size_t i;
        json_array_foreach (models, i, model)
            json_array_append_new(items, describe(&survey, model, &arena));
        answer = json_pack("{sO so}", "total", json_object_get(known, "total"), "items", items);
    }
    release_free(part);
    arena_clear(&arena);
    return answer;
}
