/* A file follows one measured entry, its leader, in kernel source, device name and notes: the one
 * that was just decided, else the newest that it holds. */
#include "coordinator/release/compose.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "coordinator/release/held.h"
#include "db/catalog.h"
#include "db/release_read.h"

#include <stdlib.h>

/* A shape, and what it asks of its file. */
struct member {
    struct release_shape *shape;
    const struct release_entry *leader;
    bool just_decided;
    const struct layout *layout;
    const char *device_name;
};

static const struct release_entry *find_leader(const struct release_shape *shape,
                                               int64_t decision) {
    const struct release_entry *leader = NULL;
    for (size_t i = 0; i < shape->entry_count; i++) {
        const struct release_entry *entry = &shape->entries[i];
        if (decision ? entry->decision == decision
                     : entry->in_file && entry->decision > (leader ? leader->decision : 0))
            leader = entry;
    }
    return leader;
}

/* `change` is NULL for a shape that only shares a file with one that changed. */
static struct member member_of(const struct release *release, struct release_shape *shape,
                               const struct changed_problem *change) {
    int64_t decision = change ? change->decision : 0;
    struct member member = {shape, find_leader(shape, decision), decision};
    if (member.leader) {
        const struct release_environment *environment = release_environment(release, member.leader);
        const struct release_kernel *kernel = release_kernel(release, member.leader);
        member.device_name = environment->device_name;
        member.layout = kernel->built_in
                            ? layout_of_kernel(kernel->manifest, environment->simulated)
                            : &layout_own;
    } else {
        member.device_name = change ? change->device_name : shape->file->device_name;
        member.layout = change ? change->layout : layout_find(shape->file->layout);
    }
    return member;
}

static int leaders_first(const void *left, const void *right) {
    const struct member *a = left, *b = right;
    if (a->just_decided != b->just_decided)
        return a->just_decided ? -1 : 1;
    int64_t first = a->leader ? a->leader->decision : 0,
            second = b->leader ? b->leader->decision : 0;
    return (first < second) - (first > second);
}

static bool same_source(const struct release *release, const struct release_entry *entry,
                        const struct release_entry *leader) {
    if (!entry->measured || !leader)
        return !entry->measured;
    const struct release_environment *own = release_environment(release, entry);
    const struct release_environment *followed = release_environment(release, leader);
    return own->simulated == followed->simulated &&
           text_equal(own->source_hash, followed->source_hash);
}

/* Sets `in_file`, and adds the cells where that is a change to `flipped`. Problems that differ only
 * in fields that the file does not record have one place in it, which the newest gets. */
static void choose_entries(const struct release *release, const GArray *members, json_t *flipped) {
    const struct member *all = (const struct member *)members->data;
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    for (size_t i = 0; i < members->len; i++) {
        json_t *recorded = layout_recorded_problem(all->layout, all[i].shape->problem);
        bool has_place = g_hash_table_add(places, json_canonical(recorded));
        json_decref(recorded);
        for (size_t j = 0; j < all[i].shape->entry_count; j++) {
            struct release_entry *entry = &all[i].shape->entries[j];
            bool belongs = has_place && same_source(release, entry, all->leader);
            if (belongs != entry->in_file)
                json_array_append_new(flipped, json_integer(entry->cell));
            entry->in_file = belongs;
        }
    }
}

static bool is_stored(const struct release_file *file) {
    const struct release_file *old = file->shapes[0]->file;
    for (size_t i = 0; i < file->shape_count; i++)
        if (file->shapes[i]->file != old)
            return false;
    return old && text_equal(old->name, file->name) && text_equal(old->content, file->content);
}

/* The first member has the file's leader. */
static bool compose_file(struct db *db, const struct draft *draft, const GArray *members,
                         struct error *error) {
    const struct member *all = (const struct member *)members->data;
    g_autofree char *name = layout_file_name(all->layout, all->shape->kernel, all->shape->problem,
                                             all->device_name, error);
    struct file_name parts;
    if (!name || !layout_parse_name(name, &parts, error))
        return false;
    g_autofree struct release_shape **shapes = xcalloc(members->len, sizeof *shapes);
    for (size_t i = 0; i < members->len; i++)
        shapes[i] = all[i].shape;
    struct release_file file = {0, all->layout->id, parts.device, name, NULL, shapes, members->len};
    size_t count;
    g_autofree struct file_entry *entries = held_entries(&file, &count);
    g_autofree char *content =
        layout_render(all->layout, entries, count, all->leader ? all->leader->notes : NULL);
    file.content = content;
    return is_stored(&file) || db_draft_put_file(db, draft, &file, error);
}

/* Equal for the members of one file, whatever drivers called the card. */
static char *file_key(const struct member *member, struct error *error) {
    const struct release_shape *shape = member->shape;
    return member->layout->many_problems
               ? layout_file_name(member->layout, shape->kernel, shape->problem, "card", error)
               : xasprintf("%lld", (long long)shape->problem_id);
}

/* Adds an array of members to `files` for each file that may change. */
static bool sort_into_files(const struct release *release, GHashTable *changes, GPtrArray *files,
                            struct error *error) {
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    for (size_t i = 0; i < release->shape_count; i++) {
        struct release_shape *shape = &release->shapes[i];
        const struct changed_problem *change = g_hash_table_lookup(changes, &shape->problem_id);
        const struct layout *stored = shape->file ? layout_find(shape->file->layout) : NULL;
        if (!change && !(stored && stored->many_problems))
            continue;
        struct member member = member_of(release, shape, change);
        char *key = file_key(&member, error);
        if (!key)
            return false;
        GArray *members = g_hash_table_lookup(by_key, key);
        if (!members)
            g_ptr_array_add(files, members = g_array_new(false, false, sizeof member));
        g_hash_table_insert(by_key, key, g_array_append_val(members, member));
    }
    return true;
}

/* The draft's changed problems, and all that could share a file with them. */
static struct release *read_affected(struct db *db, const struct draft *draft, GHashTable *changes,
                                     struct error *error) {
    struct arena arena = {0};
    json_t *changed = arena_json(&arena, json_array()), *sharing = arena_json(&arena, json_array());
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, changes);
    for (void *id; g_hash_table_iter_next(&walk, &id, NULL);)
        json_array_append_new(changed, json_integer(*(const int64_t *)id));
    for (const struct layout *const *layout = layouts; *layout; layout++)
        if ((*layout)->many_problems)
            json_array_append_new(sharing, json_string((*layout)->kernel));
    json_t *affected = arena_json(&arena, db_problems_with_kin(db, changed, sharing, error));
    struct release *release =
        affected ? db_release_read(db, draft->release, affected, error) : NULL;
    arena_clear(&arena);
    return release;
}

bool compose_files(struct db *db, const struct draft *draft, const struct changed_problem *changes,
                   size_t count, struct error *error) {
    g_autoptr(GHashTable) by_problem = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < count; i++)
        g_hash_table_insert(by_problem, (void *)&changes[i].problem_id, (void *)&changes[i]);
    struct release *release = read_affected(db, draft, by_problem, error);
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    json_t *flipped = json_array();
    bool ok = release && sort_into_files(release, by_problem, files, error);
    for (size_t i = 0; ok && i < files->len; i++) {
        g_array_sort(files->pdata[i], leaders_first);
        choose_entries(release, files->pdata[i], flipped);
        ok = compose_file(db, draft, files->pdata[i], error);
    }
    ok = ok && db_draft_flip(db, draft, flipped, error);
    json_decref(flipped);
    release_free(release);
    return ok;
}

bool compose_release(struct db *db, struct draft *draft, const struct draft_entry *entries,
                     const struct changed_problem *changes, size_t count, const json_t *measured,
                     struct error *error) {
    return db_draft_open(db, draft, error) &&
           db_draft_put_entries(db, draft, entries, count, error) &&
           db_draft_adopt_imports(db, draft, measured, error) &&
           compose_files(db, draft, changes, count, error) && db_draft_close(db, draft, error);
}
