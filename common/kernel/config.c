#include "common/kernel/config.h"

#include "common/base/json.h"

#include <stdlib.h>

struct config *config_new(const json_t *values) {
    if (!json_is_object(values))
        return NULL;
    struct config *config = g_rc_box_new(struct config);
    *config = (struct config){json_incref((json_t *)values), json_canonical(values)};
    return config;
}

static void clear(void *memory) {
    struct config *config = memory;
    json_decref(config->values);
    free(config->text);
}

static void release(void *config) {
    g_rc_box_release_full(config, clear);
}

void config_unref(struct config *config) {
    if (config)
        release(config);
}

struct config *config_keep(struct arena *arena, struct config *config) {
    return config ? arena_keep(arena, g_rc_box_acquire(config), release) : NULL;
}
