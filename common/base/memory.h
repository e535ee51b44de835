/* Allocation that aborts when memory runs out: all state that matters is in PostgreSQL. */
#pragma once

#include <stddef.h>
#include <string.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Zeroed. */
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
/* NULL gives NULL. */
char *xstrdup(const char *text);
char *xasprintf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Makes room for one more zeroed element. Capacity follows from `count`, so the array must only
 * ever grow through this function. */
void *array_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* Appends a zeroed element and gives its address. Earlier addresses may move. */
#define ARRAY_APPEND(items, count)                                                                 \
    ((items) = array_grow((items), (count), sizeof *(items)), &(items)[(count)++])

/* Removes one element from an array, keeping the order. */
#define ARRAY_REMOVE(items, count, index)                                                          \
    ((count)--,                                                                                    \
     memmove(&(items)[index], &(items)[(index) + 1], ((count) - (index)) * sizeof *(items)))
