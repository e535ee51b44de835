/* A host's compiled binaries, by key. Entries appear and vanish by renaming, so any number of
 * processes may share the folder. The caller frees each path. */
#pragma once

#include "common/kernel/kernel.h"

struct cache;

struct cache *cache_open(const char *folder, uint64_t limit_bytes, struct error *error);
void cache_close(struct cache *cache);
/* Where runners keep their helper files. Borrowed. */
const char *cache_runner_folder(const struct cache *cache);

/* Whether a runner's text can serve as a key. */
bool cache_key_is_valid(const char *key);
char *cache_entry_path(const struct cache *cache, const char *key);
/* Whether the entry is there and intact. A damaged one is removed. */
bool cache_lookup(struct cache *cache, const char *key, double *compile_seconds);
/* A new empty folder to build in. The caller commits or removes it. */
char *cache_stage(struct cache *cache, struct error *error);
/* Makes `staged` the entry, unless another process was first. Either way `staged` is gone. */
MUST_CHECK bool cache_commit(struct cache *cache, const char *staged, const char *key,
                             double compile_seconds, struct error *error);
void cache_discard(struct cache *cache, const char *key);

typedef bool cache_in_use(const char *key, void *context);

/* Does a few milliseconds of the work of keeping to the limit, by removing the entries unused for
 * longest. True while more is to be done. */
bool cache_tend(struct cache *cache, cache_in_use *in_use, void *context);
/* For a full disk: has `cache_tend` halve the cache. */
void cache_shrink(struct cache *cache);
/* Whether the disk has room for a compile. */
bool cache_has_room(const struct cache *cache);

/* Writes a kernel's files into a folder named by their hash, and gives its path. */
char *cache_store_kernel(struct cache *cache, const struct kernel *kernel, struct error *error);
