#include "coordinator/release/import.h"

#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "coordinator/release/compose.h"
#include "coordinator/release/devices.h"
#include "db/catalog.h"
#include "db/release_read.h"
#include "engine/config_file.h"

#include <stdlib.h>
#include <string.h>

/* What the files say about one problem. Where they overlap, the later one wins. */
struct given_shape {
    struct changed_problem change;
    json_t *problem;
    GHashTable *configs; /* by batch size */
    GHashTable *times;   /* the same, for those that were timed where they came from */
};

/* What the files say about one device model. */
struct given_device {
    const char *model;
    GPtrArray *shapes;
    GHashTable *shapes_by_key;
    GHashTable *files; /* the set of their names, under one spelling of the device */
};

struct import {
    struct arena arena; /* owns all but `known.items` and `devices` */
    struct known_devices known;
    struct given_device *devices;
    size_t device_count;
    GHashTable *configs; /* by their text */
    json_t *values;      /* of the same */
};

static GHashTable *kept_table(struct import *import, GHashTable *table) {
    return arena_keep(&import->arena, table, (GDestroyNotify)g_hash_table_unref);
}

static GHashTable *text_table(struct import *import) {
    return kept_table(import, g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL));
}

/* A card that was never seen is filed under the name that its driver most likely reports. */
static struct given_device *device_of(struct import *import, const char *name,
                                      const struct layout *layout) {
    const struct known_device *known = devices_spelt(&import->known, name, layout);
    if (!known) {
        char *spaced = g_strdelimit(xstrdup(card_model(name)), "_", ' ');
        struct known_device *added = ARRAY_APPEND(import->known.items, import->known.count);
        added->model = arena_keep(&import->arena, spaced, free);
        known = added;
    }
    for (size_t i = 0; i < import->device_count; i++)
        if (text_equal(import->devices[i].model, known->model))
            return &import->devices[i];
    struct given_device *device = ARRAY_APPEND(import->devices, import->device_count);
    *device = (struct given_device){
        known->model,
        arena_keep(&import->arena, g_ptr_array_new(), (GDestroyNotify)g_ptr_array_unref),
        text_table(import), text_table(import)};
    return device;
}

static struct given_shape *shape_of(struct import *import, struct given_device *device,
                                    const struct changed_problem *file, json_t *problem) {
    g_autofree char *fields = json_canonical(problem);
    g_autofree char *key = xasprintf("%s %s", file->layout->id, fields);
    struct given_shape *shape = g_hash_table_lookup(device->shapes_by_key, key);
    if (shape)
        return shape;
    shape = arena_array(&import->arena, 1, sizeof *shape);
    *shape = (struct given_shape){*file, arena_json(&import->arena, json_incref(problem)),
                                  kept_table(import, g_hash_table_new(NULL, NULL)),
                                  kept_table(import, g_hash_table_new(NULL, NULL))};
    g_hash_table_insert(device->shapes_by_key, g_steal_pointer(&key), shape);
    g_ptr_array_add(device->shapes, shape);
    return shape;
}

static struct config *shared_config(struct import *import, json_t *values) {
    struct config *config = config_new(values);
    struct config *shared = g_hash_table_lookup(import->configs, config->text);
    if (!shared) {
        shared = config_keep(&import->arena, config);
        g_hash_table_insert(import->configs, xstrdup(config->text), shared);
        json_array_append(import->values, values);
    }
    config_unref(config);
    return shared;
}

/* NULL if the file's export has no time for the entry. */
static json_t *times_of(struct import *import, const json_t *given,
                        const struct file_entry *entry) {
    static const char *const kept[] = {"time_us", "default_us", "source", NULL};
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *each = json_array_get(given, i), *problem = json_object_get(each, "problem");
        if (json_get_int(each, "batch", 0) == entry->batch &&
            json_get_real(each, "time_us", 0) > 0 &&
            (!problem || problem_contains(problem, entry->problem)))
            return arena_json(&import->arena, json_pick(each, kept));
    }
    return NULL;
}

static bool add_file(struct import *import, const json_t *given, const char *as_device,
                     struct error *error) {
    const char *name = json_get_string(given, "name", "");
    const char *content = json_get_string(given, "content", "");
    /* Times hold for the card that they were measured on. */
    const json_t *times = as_device ? NULL : json_object_get(given, "times");
    struct file_name parts;
    json_t *named = layout_parse_name(name, &parts, error)
                        ? arena_json(&import->arena, layout_name_problem(&parts, error))
                        : NULL;
    char *key =
        named ? layout_file_name(parts.layout, parts.layout->kernel, named, "card", error) : NULL;
    if (!key)
        return error_prefix(error, "%.255s", name);
    struct changed_problem origin = {
        .layout = parts.layout,
        .device_name = arena_text(&import->arena, as_device ? as_device : parts.device)};
    struct given_device *device = device_of(import, origin.device_name, parts.layout);
    g_hash_table_add(device->files, key);
    struct config_file file;
    config_file_parse(name, content, strlen(content), &file);
    for (size_t i = 0; i < file.entry_count; i++) {
        const struct file_entry *entry = &file.entries[i];
        if (entry->batch <= 0 || entry->filler)
            continue;
        struct given_shape *shape = shape_of(import, device, &origin, entry->problem);
        void *batch = GINT_TO_POINTER(entry->batch);
        g_hash_table_insert(shape->configs, batch, shared_config(import, entry->config));
        g_hash_table_insert(shape->times, batch, times_of(import, times, entry));
    }
    config_file_free(&file);
    return true;
}

/* The entries of a problem that was measured go to that problem. Adds each id to `ids`. */
static bool find_problems(struct db *db, const struct draft *draft, const GPtrArray *shapes,
                          struct arena *arena, json_t *ids, struct error *error) {
    size_t count;
    const struct release_shape *measured =
        db_release_measured(db, draft->parent, arena, &count, error);
    for (size_t i = 0; measured && i < shapes->len; i++) {
        struct given_shape *shape = shapes->pdata[i];
        const char *kernel = shape->change.layout->kernel;
        int64_t *id = &shape->change.problem_id;
        for (size_t j = 0; j < count && !*id; j++)
            if (text_equal(measured[j].kernel, kernel) &&
                problem_contains(measured[j].problem, shape->problem))
                *id = measured[j].problem_id;
        if (!*id && !db_intern_problem(db, kernel, shape->problem, id, error))
            return false;
        json_array_append_new(ids, json_integer(*id));
    }
    return measured;
}

/* What one device model's import adds up to. */
struct tally {
    struct draft_import *entries;
    json_t *times; /* as `db_draft_put_times` takes them */
    struct changed_problem *changes;
    size_t entry_count, change_count;
    json_int_t unchanged, measured;
};

static void add_entry(struct tally *tally, const struct draft_import *entry, json_t *times) {
    *ARRAY_APPEND(tally->entries, tally->entry_count) = *entry;
    if (times)
        json_array_append_new(tally->times,
                              json_pack("{sI sI sO}", "problem_id", (json_int_t)entry->problem_id,
                                        "batch", (json_int_t)entry->batch, "times", times));
}

static void compare_shape(const struct given_shape *shape, const struct release_shape *present,
                          struct tally *tally) {
    size_t before = tally->entry_count;
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, shape->configs);
    for (void *batch, *value; g_hash_table_iter_next(&walk, &batch, &value);) {
        struct draft_import entry = {shape->change.problem_id, GPOINTER_TO_INT(batch), value};
        const struct release_entry *old = shape_entry(present, entry.batch);
        if (old && old->measured)
            tally->measured++;
        else if (old && text_equal(old->config->text, entry.config->text))
            tally->unchanged++;
        else
            add_entry(tally, &entry, g_hash_table_lookup(shape->times, batch));
    }
    if (tally->entry_count > before)
        *ARRAY_APPEND(tally->changes, tally->change_count) = shape->change;
}

static bool compare_with_parent(struct db *db, const struct draft *draft, const GPtrArray *shapes,
                                struct arena *arena, struct tally *tally, struct error *error) {
    json_t *ids = arena_json(arena, json_array());
    struct release *parent = find_problems(db, draft, shapes, arena, ids, error)
                                 ? db_release_read(db, draft->parent, ids, error)
                                 : NULL;
    if (!parent)
        return false;
    g_autoptr(GHashTable) present = release_shapes_by_id(parent);
    for (size_t i = 0; i < shapes->len; i++) {
        const struct given_shape *shape = shapes->pdata[i];
        compare_shape(shape, g_hash_table_lookup(present, &shape->change.problem_id), tally);
    }
    release_free(parent);
    return true;
}

static json_t *import_device(struct db *db, const struct given_device *device, const char *channel,
                             const char *actor, struct arena *arena, struct error *error) {
    struct draft draft = {device->model, channel, "import", .actor = actor};
    struct tally tally = {.times = arena_json(arena, json_array())};
    bool ok = db_draft_lock(db, &draft, error) &&
              compare_with_parent(db, &draft, device->shapes, arena, &tally, error);
    if (ok && tally.entry_count)
        ok = db_draft_open(db, &draft, error) &&
             db_draft_put_imports(db, &draft, tally.entries, tally.entry_count, error) &&
             db_draft_put_times(db, &draft, tally.times, error) &&
             compose_files(db, &draft, tally.changes, tally.change_count, error) &&
             db_draft_close(db, &draft, error);
    free(tally.entries);
    free(tally.changes);
    if (!ok)
        return NULL;
    return json_pack("{so sI sb sI sI sI sI}", "device_model", json_text(device->model), "release",
                     (json_int_t)(draft.release ? draft.release : draft.parent), "changed",
                     tally.entry_count > 0, "files", (json_int_t)g_hash_table_size(device->files),
                     "imported", (json_int_t)tally.entry_count, "unchanged", tally.unchanged,
                     "measured", tally.measured);
}

json_t *release_import(struct db *db, const json_t *files, const char *channel,
                       const char *as_device, const char *actor, struct error *error) {
    struct import import = {0};
    import.configs = text_table(&import);
    import.values = arena_json(&import.arena, json_array());
    struct known_devices stored = {0};
    bool ok = db_devices(db, NULL, &import.arena, &stored, error);
    for (size_t i = 0; i < stored.count; i++)
        *ARRAY_APPEND(import.known.items, import.known.count) = stored.items[i];
    for (size_t i = 0; ok && i < json_array_size(files); i++)
        ok = add_file(&import, json_array_get(files, i), as_device, error);
    json_t *results = json_array();
    /* A coordinator that meets one of the configs would wait for the transaction that adds it. */
    if ((ok = ok && db_store_configs(db, import.values, error) && db_begin(db, error))) {
        for (size_t i = 0; ok && i < import.device_count; i++)
            ok = json_array_append_new(results, import_device(db, &import.devices[i], channel,
                                                              actor, &import.arena, error)) == 0;
        ok = db_end(db, ok, error);
    }
    free(import.known.items);
    free(import.devices);
    arena_clear(&import.arena);
    if (!ok)
        g_clear_pointer(&results, json_decref);
    return results;
}
