/* An owner of many things that end together, so that the structs which point to them need no
 * destructors. Each function gives back what it keeps, and NULL for NULL. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* Starts zeroed. */
struct arena {
    GArray *kept;
};

/* Takes over `thing`, and calls `release` on it in `arena_clear`. */
void *arena_keep(struct arena *arena, void *thing, GDestroyNotify release);
/* Zeroed, and not NULL even for no items. */
void *arena_array(struct arena *arena, size_t count, size_t size);
/* A copy. */
const char *arena_text(struct arena *arena, const char *text);
/* Takes over the reference. */
json_t *arena_json(struct arena *arena, json_t *value);
void arena_clear(struct arena *arena);
