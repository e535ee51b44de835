#include "coordinator/release/view.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/expr.h"
#include "coordinator/release/compose.h"
#include "coordinator/release/devices.h"
#include "coordinator/release/render.h"
#include "db/releases.h"

#include <stdlib.h>

static const double CLEAR_LEAD = 1.02;
/* Eager times are too noisy to say what became of a smaller gain. */
static const double REAL_GAIN = 0.05;

json_t *release_heading(struct db *db, int64_t release, struct error *error) {
    json_t *rows = db_releases(db, release > 0 ? release : -1, error);
    json_t *heading = json_incref(json_array_get(rows, 0));
    if (rows && !heading)
        error_set(error, ERROR_INPUT, "there is no release %lld; `tunefleet releases` lists them",
                  (long long)release);
    json_decref(rows);
    return heading;
}

static int64_t channel_release(const json_t *channels, const char *model, const char *channel) {
    for (size_t i = 0; i < json_array_size(channels); i++) {
        const json_t *row = json_array_get(channels, i);
        if (text_equal(json_get_string(row, "device_model", ""), model) &&
            text_equal(json_get_string(row, "channel", ""), channel))
            return json_get_int(row, "release", 0);
    }
    return 0;
}

/* Importing all of vLLM's files must not make every command need --device. */
static void drop_only_imported(json_t *devices) {
    bool any_tuned = false;
    for (size_t i = 0; i < json_array_size(devices); i++)
        any_tuned |= json_get_bool(json_array_get(devices, i), "tuned");
    for (size_t i = json_array_size(devices); any_tuned && i-- > 0;)
        if (!json_get_bool(json_array_get(devices, i), "tuned"))
            json_array_remove(devices, i);
}

bool release_current(struct db *db, const char *device, const char *channel, int64_t *release,
                     struct error *error) {
    *release = 0;
    json_t *channels = db_channels(db, error);
    json_t *devices = channels ? db_devices(db, error) : NULL;
    bool ok = devices != NULL;
    const char *model = device ? devices_named(devices, device, false) : NULL;
    for (size_t i = json_array_size(devices); !model && i-- > 0;)
        if (!channel_release(
                channels, json_get_string(json_array_get(devices, i), "device_model", ""), channel))
            json_array_remove(devices, i);
    if (!device)
        drop_only_imported(devices);
    if (!model && json_array_size(devices) > 0)
        ok = (model = devices_choose(devices, device, error)) != NULL;
    if (model)
        *release = channel_release(channels, model, channel);
    json_decref(devices);
    json_decref(channels);
    return ok;
}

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

/* Replaces each environment's successor with a sentence on what differs. */
json_t *release_environments(struct db *db, int64_t release, struct error *error) {
    json_t *environments = db_release_environments(db, release, error);
    const char *id;
    json_t *environment;
    json_object_foreach (environments, id, environment) {
        const json_t *successor = json_object_get(environment, "superseded_by");
        if (json_is_object(successor)) {
            struct text changes = {0};
            add_changes(&changes, environment, successor);
            json_object_set_new(environment, "stale",
                                json_text(changes.data ? changes.data : "the environment changed"));
            text_free(&changes);
        }
        json_object_del(environment, "superseded_by");
    }
    return environments;
}

static void add_cost(json_t *entry, const char *what, const json_t *manifest,
                     const json_t *problem) {
    json_t *batch = json_pack("{sO}", "M", json_object_get(entry, "batch"));
    const json_t *scopes[] = {batch, problem};
    const json_t *formula = json_object_get(manifest, what);
    int64_t cost;
    struct error ignored;
    if (formula && expr_evaluate_json(formula, scopes, ARRAY_LENGTH(scopes), &cost, &ignored))
        json_object_set_new(entry, what, json_integer(cost));
    json_decref(batch);
}

static void add_verdicts(json_t *entry) {
    double tuned = json_get_real(entry, "time_us", 0),
           vendor = json_get_real(entry, "vendor_us", 0);
    json_object_set_new(entry, "vendor_wins",
                        json_boolean(vendor > 0 && vendor < json_get_real(entry, "low_us", 0) &&
                                     vendor * CLEAR_LEAD < tuned));
    double saved = json_get_real(entry, "default_us", 0) - tuned;
    double eager = json_get_real(entry, "eager_us", 0);
    double default_eager = json_get_real(entry, "default_eager_us", 0);
    json_object_set_new(entry, "launch_hides_gain",
                        json_boolean(eager > 0 && default_eager > 0 && saved > tuned * REAL_GAIN &&
                                     default_eager - eager < saved / 2));
}

json_t *old_shape(const json_t *problem, const json_t *manifest) {
    static const char *const sizes[] = {"E", "N", "K", "hidden", "top_k"};
    const json_t *defaults = json_object_get(manifest, "problem");
    json_t *shown = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++)
        if (json_object_get(problem, sizes[i]))
            json_object_set(shown, sizes[i], json_object_get(problem, sizes[i]));
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)problem, key, value) {
        bool usual_block = text_is_choice(key, "block_n|block_k") &&
                           (json_integer_value(value) == 0 || json_integer_value(value) == 128);
        if (!usual_block && !json_equal(value, json_object_get(defaults, key)))
            json_object_set(shown, key, value);
    }
    char *text = json_describe(json_object_size(shown) ? shown : problem);
    json_t *shape = json_text(text);
    free(text);
    json_decref(shown);
    return shape;
}

static bool complete_file(struct db *db, json_t *file, const json_t *environments,
                          json_t *manifests, struct error *error) {
    const json_t *problem = json_object_get(file, "problem");
    const json_t *manifest = NULL;
    bool simulated = false;
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(file, "entries"), i, entry) {
        json_object_set_new(entry, "config", render_config(json_object_get(entry, "config")));

        if (json_get_bool(entry, "in_file") && json_object_get(entry, "wrong_in"))
            json_object_set(file, "wrong_in", json_object_get(entry, "wrong_in"));
        const json_t *environment = entry_environment(entry, environments);
        if (!environment)
            continue;
        if (!(manifest = entry_manifest(db, entry, manifests, error)))
            return false;
        add_cost(entry, "flops", manifest, problem);
        add_cost(entry, "bytes", manifest, problem);
        add_verdicts(entry);
        if (!json_get_bool(entry, "in_file"))
            json_object_set_new(entry, "stale", json_string("tuned for another kernel source"));
        else if (json_object_get(environment, "stale"))
            json_object_set(entry, "stale", json_object_get(environment, "stale"));
        simulated |= json_get_bool(entry, "in_file") && json_get_bool(environment, "simulated");
    }
    json_object_set_new(file, "simulated", json_boolean(simulated));
    json_object_set_new(file, "shape", old_shape(problem, manifest));
    return true;
}

static json_t *files_with_entries(struct db *db, int64_t release, struct error *error) {
    json_t *entries = db_release_entries(db, release, error);
    json_t *files = entries ? db_release_files(db, release, error) : NULL, *file;
    size_t i;
    json_array_foreach (files, i, file)
        json_object_set(file, "entries", problem_entries(file, entries));
    json_decref(entries);
    return files;
}

static bool attach(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0;
}

json_t *release_view(struct db *db, int64_t release, struct error *error) {
    json_t *view = release_heading(db, release, error);
    bool ok = view && attach(view, "origin", db_origin(db, error)) &&
              attach(view, "models", db_release_models(db, release, error)) &&
              attach(view, "environments", release_environments(db, release, error)) &&
              attach(view, "files", files_with_entries(db, release, error));
    json_t *environments = json_object_get(view, "environments");
    json_t *manifests = json_object();
    size_t i;
    json_t *file;
    json_array_foreach (json_object_get(view, "files"), i, file)
        ok = ok && complete_file(db, file, environments, manifests, error);
    json_decref(manifests);
    if (ok)
        return view;
    json_decref(view);
    return NULL;
}
