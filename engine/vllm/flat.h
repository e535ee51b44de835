/* Files that hold one config for each batch size, as vLLM's tuning scripts write them. */
#pragma once

#include "engine/config_file.h"

struct flat_reader {
    /* A new, normalised copy of an entry, or NULL if it is unusable. */
    json_t *(*read_entry)(struct config_file *file, int64_t batch, const json_t *entry);
    /* Reports a key that is no number, unless the loader takes it. NULL: the loader skips every key
     * that is not all digits. */
    void (*check_other_key)(struct config_file *file, const char *key);
    bool wants_coverage; /* the keys count tokens, and should reach from decode to prefill */
};

void flat_read(struct config_file *file, json_t *content, const struct flat_reader *reader);
/* A `check_other_key` for a loader that takes none. */
void flat_refuse_key(struct config_file *file, const char *key);
/* Reads a key as Python's int() does. */
MUST_CHECK bool flat_parse_key(const char *key, int64_t *number);

struct entry_keys flat_keys(const json_t *problem, int64_t batch);
/* The notes' `file_keys` come first, and each entry gains their `entry_keys`. */
char *flat_render(const struct file_entry *entries, size_t count, const json_t *notes);
