#include "common/release/release_json.h"

#include "common/base/json.h"
#include "common/base/memory.h"

#include <stdlib.h>

json_t *release_heading_json(const struct release_heading *heading) {
    return row_json_with_nulls(&RELEASE_HEADING, heading, "files|entries|measured");
}

json_t *release_entry_json(const struct release_entry *entry) {
    json_t *object = row_json(&RELEASE_ENTRY, entry);
    json_object_del(object, "problem_id");
    if (entry->measured) {
        json_object_set_new(object, "error", json_real(entry->error));
    } else {
        json_object_del(object, "complete");
        json_object_del(object, "vendor_wins");
        json_object_del(object, "launch_hides_gain");
    }
    return object;
}

json_t *release_environment_json(const struct release_environment *environment) {
    json_t *object = json_copy(environment->description);
    if (environment->stale)
        json_object_set_new(object, "stale", json_text(environment->stale));
    return object;
}

json_t *release_shape_json(const struct release_shape *shape) {
    return json_pack("{ss sO so sb}", "kernel", shape->kernel, "problem", shape->problem, "shape",
                     json_text(shape->label), "simulated", shape->simulated);
}

static json_t *shape_with_entries(const struct release_shape *shape) {
    struct release_file file = *shape->file;
    if (shape != file.shapes[0])
        file.content = NULL;
    json_t *object = release_shape_json(shape), *entries = json_array();
    json_object_update_new(object, row_json(&RELEASE_SHAPE, shape));
    json_object_update_new(object, row_json(&RELEASE_FILE, &file));
    for (size_t i = 0; i < shape->entry_count; i++)
        json_array_append_new(entries, release_entry_json(&shape->entries[i]));
    json_object_set_new(object, "entries", entries);
    return object;
}

json_t *release_json(const struct release *release) {
    json_t *environments = json_object(), *shapes = json_array();
    for (size_t i = 0; i < release->environment_count; i++)
        json_set_by_id(environments, release->environments[i].id,
                       release_environment_json(&release->environments[i]));
    for (size_t i = 0; i < release->shape_count; i++)
        json_array_append_new(shapes, shape_with_entries(&release->shapes[i]));
    json_t *object = release_heading_json(&release->heading);
    json_object_update_new(object, json_pack("{ss sO so so}", "origin", release->origin, "models",
                                             release->models, "environments", environments, "files",
                                             shapes));
    return object;
}

static bool read_environments(struct release *release, json_t *by_id) {
    release->environments =
        arena_array(&release->arena, json_object_size(by_id), sizeof *release->environments);
    const char *id;
    json_t *object;
    json_object_foreach (by_id, id, object) {
        struct release_environment *read = &release->environments[release->environment_count++];
        row_read(&RELEASE_ENVIRONMENT, object, read, &release->arena);
        read->id = strtoll(id, NULL, 10);
        read->description = arena_json(&release->arena, json_copy(object));
        json_object_del(read->description, "stale");
        if (!read->fingerprint)
            return false;
    }
    return true;
}

static bool read_shape(struct release *release, const json_t *object, struct release_shape *shape) {
    row_read(&RELEASE_SHAPE, object, shape, &release->arena);
    shape->label = json_get_string(object, "shape", "");
    shape->entries = rows_read(&RELEASE_ENTRY, json_object_get(object, "entries"), &release->arena,
                               &shape->entry_count);
    for (size_t i = 0; i < shape->entry_count; i++)
        if (!shape->entries[i].config)
            return false;
    return shape->kernel && shape->problem;
}

static bool read_files(struct release *release, const json_t *shapes) {
    release->shape_count = json_array_size(shapes);
    release->shapes = arena_array(&release->arena, release->shape_count, sizeof *release->shapes);
    release->files = arena_array(&release->arena, release->shape_count, sizeof *release->files);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < release->shape_count; i++) {
        struct release_shape *shape = &release->shapes[i];
        if (!read_shape(release, json_array_get(shapes, i), shape))
            return false;
        /* A coordinator of 0.1.0 has a file for each problem. */
        if (!shape->file_id)
            shape->file_id = shape->problem_id;
        if (!g_hash_table_add(seen, &shape->file_id))
            continue;
        struct release_file *file = &release->files[release->file_count++];
        row_read(&RELEASE_FILE, json_array_get(shapes, i), file, &release->arena);
        file->file_id = shape->file_id;
        if (!file->name || !file->content)
            return false;
    }
    return true;
}

struct release *release_from_json(json_t *answer, struct error *error) {
    struct release *release = xcalloc(1, sizeof *release);
    arena_json(&release->arena, json_incref(answer));
    row_read(&RELEASE_HEADING, answer, &release->heading, &release->arena);
    release->origin = json_get_string(answer, "origin", NULL);
    release->models = json_object_get(answer, "models");
    if (release->heading.device_model && release->heading.channel && release->heading.created_at &&
        release->origin && read_environments(release, json_object_get(answer, "environments")) &&
        read_files(release, json_object_get(answer, "files"))) {
        release_link(release);
        return release;
    }
    release_free(release);
    error_set(error, ERROR_FAILED, "the coordinator's answer is not a whole release");
    return NULL;
}
