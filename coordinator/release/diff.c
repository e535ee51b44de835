#include "common/base/json.h"
#include "common/base/memory.h"
#include "coordinator/release/view.h"
#include "engine/vllm/name.h"

#include <stdlib.h>

/* An imported entry is known by what its file's name says of the problem, since it moves to the
 * whole problem once that is measured. */
static char *cell_key(const json_t *file, const json_t *entry, bool by_name) {
    struct vllm_name name;
    struct error ignored;
    json_t *problem = by_name && vllm_name_parse(json_get_string(file, "name", ""), &name, &ignored)
                          ? vllm_name_problem(&name, &ignored)
                          : NULL;
    if (!problem)
        return xasprintf("%lld", (long long)json_get_int(entry, "cell", 0));
    json_object_set(problem, "batch", json_object_get(entry, "batch"));
    char *key = json_canonical(problem);
    json_decref(problem);
    return key;
}

/* {key: [file, entry]} for one side. */
static json_t *index_cells(const json_t *view, bool by_name) {
    json_t *cells = json_object();
    size_t i, j;
    json_t *file, *entry;
    json_array_foreach (json_object_get(view, "files"), i, file) {
        json_array_foreach (json_object_get(file, "entries"), j, entry) {
            char *key = cell_key(file, entry, by_name);
            json_object_set_new(cells, key, json_pack("[OO]", file, entry));
            free(key);
        }
    }
    return cells;
}

/* Removes and returns the entry of `cells` that stands for the same cell, or NULL. */
static const json_t *take_partner(json_t *cells, const json_t *names, const json_t *others,
                                  const json_t *file, const json_t *entry) {
    char *key = cell_key(file, entry, false);
    if (!json_object_get(cells, key)) {
        char *name = cell_key(file, entry, true);
        const json_t *namesake = json_array_get(json_object_get(names, name), 1);
        char *its_key = cell_key(file, namesake, false);
        bool moved = namesake && !json_object_get(others, its_key) &&
                     !(json_get_bool(namesake, "measured") && json_get_bool(entry, "measured"));
        free(moved ? key : its_key);
        key = moved ? its_key : key;
        free(name);
    }
    const json_t *partner = json_array_get(json_object_get(cells, key), 1);
    json_object_del(cells, key);
    free(key);
    return partner;
}

static json_t *describe_side(const json_t *entry) {
    if (!entry)
        return json_null();
    return json_pack("{sO sO sO sO?}", "config", json_object_get(entry, "config"), "measured",
                     json_object_get(entry, "measured"), "in_file",
                     json_object_get(entry, "in_file"), "time_us",
                     json_object_get(entry, "time_us"));
}

/* Returns whether they differ. */
static bool add_change(json_t *changes, const json_t *file, const json_t *before,
                       const json_t *after) {
    const char *change = "remeasured";
    if (!before || !after)
        change = before ? "removed" : "added";
    else if (!json_agree(before, after, "config"))
        change = "changed";
    else if (!json_agree(before, after, "in_file"))
        change = json_get_bool(after, "in_file") ? "restored" : "left out";
    else if (json_agree(before, after, "decision"))
        return false;
    bool comparable = json_get_bool(before, "measured") && json_agree(before, after, "environment");
    json_array_append_new(
        changes,
        json_pack("{sO sO sO sO ss so so sb}", "kernel", json_object_get(file, "kernel"), "problem",
                  json_object_get(file, "problem"), "shape", json_object_get(file, "shape"),
                  "batch", json_object_get(after ? after : before, "batch"), "change", change,
                  "before", describe_side(before), "after", describe_side(after), "comparable",
                  comparable));
    return true;
}

static json_t *compare_views(const json_t *from, const json_t *to) {
    json_t *before = index_cells(from, false), *names = index_cells(from, true);
    json_t *after = index_cells(to, false);
    json_t *changes = json_array();
    json_int_t unchanged = 0;
    const char *key;
    json_t *pair;
    json_object_foreach (after, key, pair) {
        const json_t *file = json_array_get(pair, 0), *entry = json_array_get(pair, 1);
        unchanged +=
            !add_change(changes, file, take_partner(before, names, after, file, entry), entry);
    }
    json_object_foreach (before, key, pair)
        add_change(changes, json_array_get(pair, 0), json_array_get(pair, 1), NULL);
    json_decref(after);
    json_decref(names);
    json_decref(before);
    return json_pack("{sI so}", "unchanged", unchanged, "changes", changes);
}

json_t *release_diff(struct db *db, int64_t from, int64_t to, struct error *error) {
    json_t *before = release_view(db, from, error);
    json_t *after = before ? release_view(db, to, error) : NULL;
    json_t *diff = NULL;
    if (after) {
        diff = json_pack("{sI sI}", "from", (json_int_t)from, "to", (json_int_t)to);
        json_object_update_new(diff, compare_views(before, after));
    }
    json_decref(after);
    json_decref(before);
    return diff;
}
