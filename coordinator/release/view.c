#include "coordinator/release/view.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "db/release_read.h"
#include "db/releases.h"
#include "engine/layout.h"

#include <stdlib.h>

static const double CLEAR_LEAD = 1.02;
/* Eager times are too noisy to say what became of a smaller gain. */
static const double REAL_GAIN = 0.05;

static void add_changes(struct text *changes, const json_t *then, const json_t *now) {
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)now, key, value) {
        const json_t *old = json_object_get(then, key);
        const char *separator = changes->length ? ", " : "";
        if (json_equal(old, value) || text_equal(key, "device_name"))
            continue;
        if (json_is_object(value))
            add_changes(changes, old, value);
        else if (text_equal(key, "source_hash"))
            text_printf(changes, "%sthe kernel's source changed", separator);
        else if (json_is_string(old) && json_is_string(value))
            text_printf(changes, "%s%s was %s and is %s", separator, key, json_string_value(old),
                        json_string_value(value));
        else
            text_printf(changes, "%s%s changed", separator, key);
    }
}

static void mark_stale(struct release_environment *environments, size_t count,
                       struct arena *arena) {
    for (size_t i = 0; i < count; i++) {
        if (!environments[i].successor)
            continue;
        struct text changes = {0};
        add_changes(&changes, environments[i].description, environments[i].successor);
        environments[i].stale =
            arena_text(arena, changes.data ? changes.data : "the environment changed");
        text_free(&changes);
    }
}

struct release_environment *release_environments(struct db *db, int64_t release,
                                                 struct arena *arena, size_t *count,
                                                 struct error *error) {
    struct release_environment *all = db_release_environments(db, release, arena, count, error);
    if (all)
        mark_stale(all, *count, arena);
    return all;
}

static void mark_remarks(struct release_entry *entry) {
    entry->vendor_wins = entry->vendor_us > 0 && entry->vendor_us < entry->low_us &&
                         entry->vendor_us * CLEAR_LEAD < entry->time_us;
    double saved = entry->default_us - entry->time_us;
    entry->launch_hides_gain = entry->eager_us > 0 && entry->default_eager_us > 0 &&
                               saved > entry->time_us * REAL_GAIN &&
                               entry->default_eager_us - entry->eager_us < saved / 2;
}

static const char *why_left_out(const struct release_shape *shape) {
    return shape->file->shape_count > 1
               ? "tuned for another kernel source, or its place holds a newer problem"
               : "tuned for another kernel source";
}

static void complete_shape(struct release *release, struct release_shape *shape) {
    const json_t *manifest = NULL;
    for (size_t i = 0; i < shape->entry_count; i++) {
        struct release_entry *entry = &shape->entries[i];
        struct config *ordered =
            config_new(arena_json(&release->arena, layout_order_config(entry->config->values)));
        entry->config = config_keep(&release->arena, ordered);
        config_unref(ordered);
        if (!entry->measured)
            continue;
        manifest = release_kernel(release, entry)->manifest;
        entry->flops = kernel_manifest_cost(manifest, "flops", shape->problem, entry->batch);
        entry->bytes = kernel_manifest_cost(manifest, "bytes", shape->problem, entry->batch);
        mark_remarks(entry);
        entry->stale =
            entry->in_file ? release_environment(release, entry)->stale : why_left_out(shape);
    }
    shape->label = arena_keep(&release->arena, problem_label(shape->problem, manifest), free);
}

struct release *release_view(struct db *db, int64_t number, const json_t *problems,
                             struct error *error) {
    struct release *release = db_release_read(db, number, problems, error);
    if (!release)
        return NULL;
    if (!db_release_heading(db, number, &release->arena, &release->heading, error) ||
        !(release->origin = db_origin(db, &release->arena, error))) {
        release_free(release);
        return NULL;
    }
    mark_stale(release->environments, release->environment_count, &release->arena);
    for (size_t i = 0; i < release->shape_count; i++)
        complete_shape(release, &release->shapes[i]);
    return release;
}

struct release *release_view_of_models(struct db *db, int64_t number, const json_t *models,
                                       struct error *error) {
    json_t *layers = json_array();
    for (size_t i = 0; i < json_array_size(models); i++)
        json_array_extend(layers, json_object_get(json_array_get(models, i), "layers"));
    json_t *problems = db_release_find(db, number, layers, NULL, error);
    struct release *part = problems ? release_view(db, number, problems, error) : NULL;
    json_decref(problems);
    json_decref(layers);
    return part;
}
