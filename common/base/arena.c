#include "common/base/arena.h"

#include "common/base/memory.h"

#include <stdlib.h>

struct kept {
    void *thing;
    GDestroyNotify release;
};

void *arena_keep(struct arena *arena, void *thing, GDestroyNotify release) {
    if (!thing)
        return NULL;
    if (!arena->kept)
        arena->kept = g_array_new(FALSE, FALSE, sizeof(struct kept));
    g_array_append_vals(arena->kept, &(struct kept){thing, release}, 1);
    return thing;
}

void *arena_array(struct arena *arena, size_t count, size_t size) {
    return arena_keep(arena, xcalloc(count + 1, size), free);
}

const char *arena_text(struct arena *arena, const char *text) {
    return arena_keep(arena, xstrdup(text), free);
}

static void release_json(void *value) {
    json_decref(value);
}

json_t *arena_json(struct arena *arena, json_t *value) {
    return arena_keep(arena, value, release_json);
}

void arena_clear(struct arena *arena) {
    if (!arena->kept)
        return;
    for (size_t i = 0; i < arena->kept->len; i++) {
        struct kept kept = g_array_index(arena->kept, struct kept, i);
        kept.release(kept.thing);
    }
    g_array_unref(arena->kept);
    arena->kept = NULL;
}
