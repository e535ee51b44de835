#include "coordinator/release/import.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "coordinator/release/compose.h"
#include "coordinator/release/devices.h"
#include "db/catalog.h"
#include "db/releases.h"
#include "engine/vllm/config.h"

#include <stdlib.h>
#include <string.h>

/* What one device model's import adds up to. */
struct import {
    struct draft draft;
    json_t *changes;  /* for `db_draft_put_entries` */
    json_t *problems; /* for `compose_files` */
    json_t *present;  /* the parent's entries */
    json_int_t unchanged, measured;
};

/* A card that was never seen is filed under the name that its driver most likely reports. */
static json_t *device_model_of(json_t *devices, const char *name, bool moe) {
    const char *known = devices_named(devices, name, moe);
    if (known)
        return json_string(known);
    char *spaced = xstrdup(vllm_device_model(name));
    for (char *gap = spaced; (gap = strchr(gap, '_'));)
        *gap = ' ';
    json_t *model = json_text(spaced);
    free(spaced);
    json_array_append_new(devices, json_pack("{sO}", "device_model", model));
    return model;
}

/* Adds a file to {device model: {kernel and problem: {"kernel", "problem", "rule", "device_name",
 * "configs": {batch: config}}}}. Where files overlap, the later one wins. */
static bool sort_file(const json_t *file, const char *as_device, json_t *devices, json_t *sorted,
                      struct error *error) {
    const char *name = json_get_string(file, "name", "");
    const char *content = json_get_string(file, "content", "");
    struct vllm_name parsed;
    json_t *problem =
        vllm_name_parse(name, &parsed, error) ? vllm_name_problem(&parsed, error) : NULL;
    if (!problem)
        return error_prefix(error, "%.255s", name);
    bool moe = parsed.kind == VLLM_FILE_MOE;
    const char *device = as_device ? as_device : parsed.device;
    json_t *model = device_model_of(devices, device, moe);
    if (!json_object_get(sorted, json_string_value(model)))
        json_object_set_new(sorted, json_string_value(model), json_object());
    json_t *problems = json_object_get(sorted, json_string_value(model));
    char *key = json_canonical(problem);
    if (!json_object_get(problems, key))
        json_object_set_new(problems, key,
                            json_pack("{ss sO ss so s{}}", "kernel",
                                      moe ? "vllm-moe" : "vllm-fp8-gemm", "problem", problem,
                                      "rule", moe ? "vllm-moe" : "vllm-dense", "device_name",
                                      json_text(device), "configs"));
    json_t *configs = json_object_get(json_object_get(problems, key), "configs");
    struct vllm_config config;
    vllm_config_parse(name, content, strlen(content), &config);
    size_t i;
    json_t *entry;
    json_array_foreach (config.entries, i, entry) {
        int64_t batch = json_get_int(entry, "batch", 0);
        if (batch > 0)
            json_set_by_id(configs, batch, json_incref(json_object_get(entry, "config")));
    }
    vllm_config_free(&config);
    free(key);
    json_decref(model);
    json_decref(problem);
    return true;
}

static bool import_problem(struct db *db, struct import *import, const char *key, json_t *problem,
                           struct error *error) {
    const char *kernel = json_get_string(problem, "kernel", "");
    json_t *measured = db_draft_measured_problem(db, &import->draft, kernel,
                                                 json_object_get(problem, "problem"), error);
    if (!measured)
        return false;
    json_object_update_new(problem, measured);
    int64_t id;
    if (!db_intern_problem(db, kernel, json_object_get(problem, "problem"), &id, error))
        return false;
    json_object_set_new(problem, "problem_id", json_integer(id));
    const json_t *present = problem_entries(problem, import->present);
    json_t *fresh = json_array();
    const char *batch_text;
    json_t *config;
    json_object_foreach (json_object_get(problem, "configs"), batch_text, config) {
        int64_t batch = strtoll(batch_text, NULL, 10);
        const json_t *old = json_find_int(present, "batch", batch);
        if (json_get_bool(old, "measured")) {
            import->measured++;
        } else if (json_equal(json_object_get(old, "config"), config)) {
            import->unchanged++;
        } else {
            json_array_append_new(
                fresh, json_pack("{sI sO}", "batch", (json_int_t)batch, "config", config));
            json_object_set(import->problems, key, problem);
        }
    }
    json_t *ids = db_draft_intern_entries(db, id, fresh, error);
    json_array_extend(import->changes, ids);
    json_decref(ids);
    json_decref(fresh);

    return ids;
}

static json_t *import_device(struct db *db, const char *model, const char *channel,
                             json_t *problems, struct error *error) {
    struct import import = {{model, channel, "import"}, json_array(), json_object()};
    struct draft *draft = &import.draft;
    bool ok = db_draft_lock(db, draft, error) &&
              (import.present = db_release_entries(db, draft->parent, error));
    const char *key;
    json_t *problem;
    json_object_foreach (problems, key, problem)
        ok = ok && import_problem(db, &import, key, problem, error);
    json_int_t imported = (json_int_t)json_array_size(import.changes);
    if (ok && imported)
        ok = db_draft_open(db, draft, error) &&
             db_draft_put_entries(db, draft, import.changes, error) &&
             compose_files(db, draft, import.problems, error) && db_draft_close(db, draft, error);
    json_decref(import.present);
    json_decref(import.changes);
    json_decref(import.problems);
    if (!ok)
        return NULL;
    return json_pack("{ss sI sb sI sI sI sI}", "device_model", model, "release",
                     (json_int_t)(imported ? draft->release : draft->parent), "changed",
                     imported > 0, "files", (json_int_t)json_object_size(problems), "imported",
                     imported, "unchanged", import.unchanged, "measured", import.measured);
}

json_t *release_import(struct db *db, const json_t *files, const char *channel,
                       const char *as_device, struct error *error) {
    json_t *devices = db_devices(db, error);
    json_t *sorted = json_object(), *results = json_array();
    bool ok = devices != NULL;
    for (size_t i = 0; ok && i < json_array_size(files); i++)
        ok = sort_file(json_array_get(files, i), as_device, devices, sorted, error);
    if (ok && (ok = db_begin(db, error))) {
        const char *model;
        json_t *problems;
        json_object_foreach (sorted, model, problems)
            ok = ok && json_array_append_new(
                           results, import_device(db, model, channel, problems, error)) == 0;
        ok = db_end(db, ok, error);
    }
    json_decref(sorted);
    json_decref(devices);
    if (ok)
        return results;
    json_decref(results);
    return NULL;
}
