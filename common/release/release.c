#include "common/release/release.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>

#define ROW struct release_heading
const struct row_type RELEASE_HEADING = ROW_TYPE(
    COLUMN(release), COLUMN(current), COLUMN(device_model), COLUMN(channel), COLUMN(parent),
    COLUMN(campaign), COLUMN(note), COLUMN(simulated), COLUMN(created_at), COLUMN(files),
    COLUMN(entries), COLUMN(measured), COLUMN(made_current), COLUMN(rolled_back_at));
#undef ROW

#define ROW struct release_environment
const struct row_type RELEASE_ENVIRONMENT = ROW_TYPE(
    COLUMN(id), COLUMN(fingerprint), COLUMN(kernel), COLUMN(device_name), COLUMN(source_hash),
    COLUMN(simulated), COLUMN(description), COLUMN(successor), COLUMN(stale));
#undef ROW

#define ROW struct release_entry
const struct row_type RELEASE_ENTRY =
    ROW_TYPE(COLUMN(problem_id), COLUMN(cell), COLUMN(batch), COLUMN(config), COLUMN(in_file),
             COLUMN(measured), COLUMN(wrong_in), COLUMN(imported), COLUMN(stale), COLUMN(decision),
             COLUMN(campaign), COLUMN(task), COLUMN(environment), COLUMN(kernel_hash),
             COLUMN(origin), COLUMN(time_us), COLUMN(low_us), COLUMN(high_us), COLUMN(eager_us),
             COLUMN(error), COLUMN(checks), COLUMN(reference), COLUMN(default_config),
             COLUMN(default_us), COLUMN(default_eager_us), COLUMN(shipped_us), COLUMN(current_us),
             COLUMN(vendor_us), COLUMN(vendor_note), COLUMN(ragged_batch), COLUMN(specialisation),
             COLUMN(binaries), COLUMN(notes), COLUMN(complete), COLUMN(flops), COLUMN(bytes),
             COLUMN(vendor_wins), COLUMN(launch_hides_gain), STOCK_COLUMNS);
#undef ROW

#define ROW struct release_shape
const struct row_type RELEASE_SHAPE = ROW_TYPE(COLUMN(problem_id), COLUMN(kernel), COLUMN(problem),
                                               COLUMN(file_id), COLUMN(simulated));
#undef ROW

#define ROW struct release_file
const struct row_type RELEASE_FILE = ROW_TYPE(COLUMN(file_id), COLUMN(layout), COLUMN(device_name),
                                              COLUMN(name), COLUMN(content), COLUMN(wrong_in));
#undef ROW

void release_free(struct release *release) {
    if (release)
        arena_clear(&release->arena);
    free(release);
}

static void sum_up_file(const struct release *release, struct release_file *file) {
    int64_t newest = 0;
    for (size_t i = 0; i < file->shape_count; i++) {
        struct release_shape *shape = file->shapes[i];
        for (size_t j = 0; j < shape->entry_count; j++) {
            const struct release_entry *entry = &shape->entries[j];
            const struct release_environment *environment = release_environment(release, entry);
            if (!entry->in_file)
                continue;
            shape->simulated |= environment && environment->simulated;
            if (entry->wrong_in)
                file->wrong_in = entry->wrong_in;
            if (entry->decision > newest) {
                newest = entry->decision;
                file->notes = entry->notes;
            }
        }
    }
}

void release_link(struct release *release) {
    g_autoptr(GHashTable) files = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < release->file_count; i++)
        g_hash_table_insert(files, &release->files[i].file_id, &release->files[i]);
    for (size_t i = 0; i < release->shape_count; i++) {
        struct release_shape *shape = &release->shapes[i];
        shape->file = g_hash_table_lookup(files, &shape->file_id);
        if (shape->file)
            *ARRAY_APPEND(shape->file->shapes, shape->file->shape_count) = shape;
    }
    for (size_t i = 0; i < release->file_count; i++) {
        arena_keep(&release->arena, release->files[i].shapes, free);
        sum_up_file(release, &release->files[i]);
    }
}

GHashTable *release_shapes_by_id(const struct release *release) {
    GHashTable *shapes = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < release->shape_count; i++)
        g_hash_table_insert(shapes, &release->shapes[i].problem_id, &release->shapes[i]);
    return shapes;
}

const struct release_environment *release_environment(const struct release *release,
                                                      const struct release_entry *entry) {
    for (size_t i = 0; i < release->environment_count; i++)
        if (release->environments[i].id == entry->environment)
            return &release->environments[i];
    return NULL;
}

const struct release_kernel *release_kernel(const struct release *release,
                                            const struct release_entry *entry) {
    for (size_t i = 0; entry->measured && i < release->kernel_count; i++)
        if (text_equal(release->kernels[i].hash, entry->kernel_hash))
            return &release->kernels[i];
    return NULL;
}

const struct release_shape *release_find_shape(const struct release *release, const char *kernel,
                                               const json_t *problem) {
    const struct release_shape *imported = NULL;
    for (size_t i = 0; i < release->shape_count; i++) {
        const struct release_shape *shape = &release->shapes[i];
        if (!text_equal(shape->kernel, kernel) || !problem_contains(problem, shape->problem))
            continue;
        if (json_equal(problem, shape->problem))
            return shape;
        imported = shape;
    }
    return imported;
}

static int compare_batch(const void *batch, const void *entry) {
    int64_t left = *(const int64_t *)batch, right = ((const struct release_entry *)entry)->batch;
    return (left > right) - (left < right);
}

struct release_entry *shape_entry(const struct release_shape *shape, int64_t batch) {
    if (!shape || !shape->entry_count)
        return NULL;
    return bsearch(&batch, shape->entries, shape->entry_count, sizeof *shape->entries,
                   compare_batch);
}

bool problem_contains(const json_t *whole, const json_t *part) {
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)part, key, value)
        if (!json_equal(value, json_object_get(whole, key)))
            return false;
    return true;
}

char *problem_label(const json_t *problem, const json_t *manifest) {
    static const char *const sizes[] = {"E", "N", "K", "hidden", "top_k", NULL};
    const json_t *defaults = json_object_get(manifest, "problem");
    json_t *shown = json_pick(problem, sizes), *value;
    const char *key;
    json_object_foreach ((json_t *)problem, key, value) {
        bool usual_block = text_is_choice(key, "block_n|block_k") &&
                           (json_integer_value(value) == 0 || json_integer_value(value) == 128);
        if (!usual_block && !json_equal(value, json_object_get(defaults, key)))
            json_object_set(shown, key, value);
    }
    char *label = json_describe(json_object_size(shown) ? shown : problem);
    json_decref(shown);
    return label;
}

enum standing entry_standing(const struct release_entry *entry) {
    if (!entry || !entry->in_file)
        return STANDING_MISSING;
    return !entry->measured ? STANDING_IMPORTED : entry->stale ? STANDING_STALE : STANDING_TUNED;
}
