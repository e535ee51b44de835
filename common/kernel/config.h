/* A config: one value for each of a kernel's parameters. It never changes, and is shared by
 * counting references. Its id is the database's business, and its index that of a space. */
#pragma once

#include "common/base/arena.h"

struct config {
    json_t *values; /* {"NAME": value} */
    char *text;     /* canonical JSON: equal configs have equal text */
};

/* Shares the values, which nobody may change afterwards. NULL unless they are an object. */
struct config *config_new(const json_t *values);
/* These accept NULL. */
void config_unref(struct config *config);
/* Gives the arena a reference of its own. */
struct config *config_keep(struct arena *arena, struct config *config);
