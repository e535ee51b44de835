#include "engine/entries.h"

#include "common/base/memory.h"

#include <glib.h>
#include <stdlib.h>

static int compare_places(const void *left, const void *right, void *context) {
    const struct layout *layout = context;
    const struct file_entry *a = left, *b = right;
    struct entry_keys first = layout->keys(a->problem, a->batch);
    struct entry_keys second = layout->keys(b->problem, b->batch);
    for (size_t i = 0; i < LAYOUT_MAX_KEYS; i++)
        if (first.at[i] != second.at[i])
            return first.at[i] < second.at[i] ? -1 : 1;
    return 0;
}

void entries_sort(const struct layout *layout, struct file_entry *entries, size_t count) {
    g_qsort_with_data(entries, (int)count, sizeof *entries, compare_places, (void *)layout);
}

bool layout_same_place(const struct layout *layout, const struct file_entry *left,
                       const struct file_entry *right) {
    return compare_places(left, right, (void *)layout) == 0;
}

char *layout_render(const struct layout *layout, const struct file_entry *entries, size_t count,
                    const json_t *notes) {
    g_autofree struct file_entry *sorted = g_memdup2(entries, count * sizeof *entries);
    entries_sort(layout, sorted, count);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        if (!distinct || !layout_same_place(layout, &sorted[distinct - 1], &sorted[i]))
            sorted[distinct++] = sorted[i];
    return layout->render(sorted, distinct, notes);
}

/* Halfway between two keys the engine takes the one that comes first, which is the smaller. */
static bool is_nearer(const struct entry_keys *keys, const struct entry_keys *best,
                      const struct entry_keys *wanted) {
    for (size_t i = 0; i < LAYOUT_MAX_KEYS; i++) {
        if (keys->at[i] == best->at[i])
            continue;
        int64_t own = llabs(keys->at[i] - wanted->at[i]),
                other = llabs(best->at[i] - wanted->at[i]);
        return own == other ? keys->at[i] < best->at[i] : own < other;
    }
    return false;
}

const struct file_entry *layout_look_up(const struct layout *layout,
                                        const struct file_entry *entries, size_t count,
                                        const json_t *problem, int64_t batch) {
    struct entry_keys wanted = layout->keys(problem, batch), best = {0};
    const struct file_entry *found = NULL;
    for (size_t i = 0; i < count; i++) {
        struct entry_keys keys = layout->keys(entries[i].problem, entries[i].batch);
        if (!found || is_nearer(&keys, &best, &wanted)) {
            found = &entries[i];
            best = keys;
        }
    }
    for (size_t i = 0; i < LAYOUT_MAX_KEYS; i++)
        if (layout->exact_keys >> i & 1 && best.at[i] != wanted.at[i])
            return NULL;
    return found;
}
