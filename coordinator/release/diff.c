#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/release/view.h"
#include "db/releases.h"

/* One release, as far as it has a problem that changed. */
struct side {
    struct release *release;
    GHashTable *shapes;
};

static json_t *describe_entry(const struct release_entry *entry) {
    if (!entry)
        return json_null();
    return json_pack("{sO* sO sb sb so}", "imported", entry->imported, "config",
                     entry->config->values, "measured", entry->measured, "in_file", entry->in_file,
                     "time_us", entry->measured ? json_real(entry->time_us) : json_null());
}

static const char *kind_of(const struct release_entry *before, const struct release_entry *after) {
    if (!before || !after)
        return before ? "removed" : "added";
    if (!text_equal(before->config->text, after->config->text))
        return "changed";
    if (before->in_file != after->in_file)
        return after->in_file ? "restored" : "left out";
    return "remeasured";
}

static json_t *describe_change(const struct changed_cell *cell, const struct side *from,
                               const struct side *to) {
    const struct release_shape *old = g_hash_table_lookup(from->shapes, &cell->old_problem);
    const struct release_shape *new = g_hash_table_lookup(to->shapes, &cell->new_problem);
    const struct release_shape *shape = new ? new : old;
    const struct release_entry *before = shape_entry(old, cell->batch);
    const struct release_entry *after = shape_entry(new, cell->batch);
    bool comparable =
        before && after && before->measured && before->environment == after->environment;
    return json_pack("{ss sO so sI ss so so sb ss so so}", "kernel", shape->kernel, "problem",
                     shape->problem, "shape", json_text(shape->label), "batch",
                     (json_int_t)cell->batch, "change", kind_of(before, after), "before",
                     describe_entry(before), "after", describe_entry(after), "comparable",
                     comparable, "verdict", cell->verdict, "environment_change",
                     json_text(cell->environment_change), "models",
                     cell->models ? json_incref(cell->models) : json_array());
}

static bool read_side(struct db *db, int64_t number, const json_t *problems, struct arena *arena,
                      struct side *side, struct error *error) {
    side->release =
        arena_keep(arena, release_view(db, number, problems, error), (GDestroyNotify)release_free);
    if (side->release)
        side->shapes = arena_keep(arena, release_shapes_by_id(side->release),
                                  (GDestroyNotify)g_hash_table_unref);
    return side->release;
}

static json_t *compare(struct db *db, int64_t from, int64_t to, struct arena *arena,
                       struct error *error) {
    size_t count;
    const struct changed_cell *cells = db_release_changes(db, from, to, arena, &count, error);
    if (!cells)
        return NULL;
    json_t *problems = arena_json(arena, json_array());
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(problems, json_integer(cells[i].old_problem));
        json_array_append_new(problems, json_integer(cells[i].new_problem));
    }
    struct side before, after;
    if (!read_side(db, from, problems, arena, &before, error) ||
        !read_side(db, to, problems, arena, &after, error))
        return NULL;
    json_t *changes = json_array();
    json_int_t unchanged = after.release->heading.entries;
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(changes, describe_change(&cells[i], &before, &after));
        unchanged -= cells[i].new_problem != 0;
    }
    return json_pack("{sI sI sI so}", "from", (json_int_t)from, "to", (json_int_t)to, "unchanged",
                     unchanged, "changes", changes);
}

json_t *release_diff(struct db *db, int64_t from, int64_t to, struct error *error) {
    struct arena arena = {0};
    json_t *diff = compare(db, from, to, &arena, error);
    arena_clear(&arena);
    return diff;
}
