#include "worker/compile/cache.h"

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "worker/compile/cache_entry.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

enum {
    KEY_MIN_LENGTH = 8,
    KEY_MAX_LENGTH = 128,
    ROOM_BYTES = 1 << 20,
    /* Longer than any compile, so that only what a killed worker left is removed. */
    STAGED_MAX_SECONDS = 6 * 3600,
    /* A sweep frees this fraction of the limit, and the next is due when it has been filled. */
    SLACK_DIVISOR = 16,
};

static const double TEND_SECONDS = 0.002;
/* Until the next sweep, when binaries in use kept the last from its goal. */
static const double RETRY_SECONDS = 2;

struct usage {
    char *key;
    uint64_t bytes;
    double used_at;
};

/* A sweep lists every entry, then removes the oldest. */
struct sweep {
    bool active, halving;
    DIR *listing; /* NULL once all are listed */
    struct usage *entries;
    size_t count, next;
    uint64_t bytes, goal;
};

struct cache {
    char *binaries, *staging, *kernels, *runners;
    uint64_t limit;
    uint64_t added;  /* since the last sweep began */
    double retry_at; /* 0: never */
    bool swept, shrink_asked;
    struct sweep sweep;
};

struct cache *cache_open(const char *folder, uint64_t limit_bytes, struct error *error) {
    char *root = folder_create(folder, 0700, error) ? realpath(folder, NULL) : NULL;
    if (!root || access(root, W_OK) != 0) {
        error_errno(error, ERROR_INPUT, "cannot write to the cache %s (--cache names another)",
                    folder);
        free(root);
        return NULL;
    }
    struct cache *cache = xcalloc(1, sizeof *cache);
    cache->binaries = xasprintf("%s/binaries", root);
    cache->staging = xasprintf("%s/staging", root);
    cache->kernels = xasprintf("%s/kernels", root);
    cache->runners = xasprintf("%s/runners", root);
    cache->limit = limit_bytes;
    free(root);
    if (folder_create(cache->runners, 0700, error))
        return cache;
    cache_close(cache);
    return NULL;
}

static void end_sweep(struct sweep *sweep) {
    if (sweep->listing)
        closedir(sweep->listing);
    for (size_t i = 0; i < sweep->count; i++)
        free(sweep->entries[i].key);
    free(sweep->entries);
    *sweep = (struct sweep){0};
}

void cache_close(struct cache *cache) {
    if (!cache)
        return;
    end_sweep(&cache->sweep);
    free(cache->binaries);
    free(cache->staging);
    free(cache->kernels);
    free(cache->runners);
    free(cache);
}

const char *cache_runner_folder(const struct cache *cache) {
    return cache->runners;
}

bool cache_key_is_valid(const char *key) {
    size_t length = key ? strspn(key, "0123456789abcdefABCDEF") : 0;
    return length >= KEY_MIN_LENGTH && length <= KEY_MAX_LENGTH && !key[length];
}

char *cache_entry_path(const struct cache *cache, const char *key) {
    return xasprintf("%s/%s", cache->binaries, key);
}

bool cache_lookup(struct cache *cache, const char *key, double *compile_seconds) {
    char *path = cache_entry_path(cache, key);
    bool present = access(path, F_OK) == 0;
    bool intact = present && cache_entry_verify(path, key, compile_seconds);
    if (present && !intact) {
        log_warning("the cached binary %s is damaged, and is built again", key);
        cache_discard(cache, key);
    }
    free(path);
    return intact;
}

/* Folders are made as they are needed, because anyone may clear a cache at any time. */
char *cache_stage(struct cache *cache, struct error *error) {
    if (!folder_create(cache->staging, 0700, error))
        return NULL;
    char *path = xasprintf("%s/XXXXXX", cache->staging);
    if (mkdtemp(path))
        return path;
    error_errno(error, ERROR_FAILED, "cannot create a folder in %s", cache->staging);
    free(path);
    return NULL;
}

bool cache_commit(struct cache *cache, const char *staged, const char *key, double compile_seconds,
                  struct error *error) {
    char *path = cache_entry_path(cache, key);
    bool stored = cache_entry_seal(staged, key, compile_seconds, error) &&
                  folder_create(cache->binaries, 0700, error);
    if (stored && rename(staged, path) != 0 && errno != ENOTEMPTY && errno != EEXIST)
        stored = error_errno(error, ERROR_FAILED, "cannot create %s", path);
    struct usage usage;
    cache_entry_usage(path, &usage.bytes, &usage.used_at);
    cache->added += usage.bytes;
    folder_remove(staged);
    free(path);
    return stored;
}

void cache_discard(struct cache *cache, const char *key) {
    char *path = cache_entry_path(cache, key);
    char *aside = xasprintf("%s/%s.%d", cache->staging, key, (int)getpid());
    if (rename(path, aside) == 0)
        folder_remove(aside);
    else if (errno != ENOENT || !folder_exists(cache->staging))
        folder_remove(path);
    free(aside);
    free(path);
}

static void remove_abandoned(const char *staging) {
    DIR *listing = opendir(staging);
    if (!listing)
        return;
    for (const struct dirent *item; (item = readdir(listing));) {
        char *path = xasprintf("%s/%s", staging, item->d_name);
        struct stat status;
        if (item->d_name[0] != '.' && lstat(path, &status) == 0 &&
            time(NULL) - status.st_mtime > STAGED_MAX_SECONDS)
            folder_remove(path);
        free(path);
    }
    closedir(listing);
}

static void begin_sweep(struct cache *cache) {
    remove_abandoned(cache->staging);
    cache->sweep = (struct sweep){
        .active = true, .halving = cache->shrink_asked, .listing = opendir(cache->binaries)};
    cache->added = 0;
    cache->retry_at = 0;
    cache->swept = true;
    cache->shrink_asked = false;
}

static int oldest_first(const void *left, const void *right) {
    const struct usage *a = left, *b = right;
    return (a->used_at > b->used_at) - (a->used_at < b->used_at);
}

static void list_next(struct cache *cache) {
    struct sweep *sweep = &cache->sweep;
    const struct dirent *item = readdir(sweep->listing);
    if (!item) {
        closedir(sweep->listing);
        sweep->listing = NULL;
        if (sweep->count)
            qsort(sweep->entries, sweep->count, sizeof *sweep->entries, oldest_first);
        sweep->goal =
            sweep->halving ? sweep->bytes / 2 : cache->limit - cache->limit / SLACK_DIVISOR;
    } else if (cache_key_is_valid(item->d_name)) {
        struct usage *usage = ARRAY_APPEND(sweep->entries, sweep->count);
        char *path = cache_entry_path(cache, item->d_name);
        usage->key = xstrdup(item->d_name);
        cache_entry_usage(path, &usage->bytes, &usage->used_at);
        sweep->bytes += usage->bytes;
        free(path);
    }
}

static void evict_next(struct cache *cache, cache_in_use *in_use, void *context) {
    struct sweep *sweep = &cache->sweep;
    if (sweep->next == sweep->count || sweep->bytes <= sweep->goal) {
        if (sweep->bytes > cache->limit - cache->limit / SLACK_DIVISOR)
            cache->retry_at = clock_now() + RETRY_SECONDS;
        end_sweep(sweep);
        return;
    }
    const struct usage *usage = &sweep->entries[sweep->next++];
    if (!in_use(usage->key, context)) {
        cache_discard(cache, usage->key);
        sweep->bytes -= usage->bytes;
    }
}

bool cache_tend(struct cache *cache, cache_in_use *in_use, void *context) {
    struct sweep *sweep = &cache->sweep;
    uint64_t allowed = cache->swept ? cache->limit / SLACK_DIVISOR : 0;
    bool retry = cache->retry_at > 0 && clock_now() >= cache->retry_at;
    if (!sweep->active && (cache->added > allowed || cache->shrink_asked || retry))
        begin_sweep(cache);
    double end = clock_now() + TEND_SECONDS;
    while (sweep->active && clock_now() < end) {
        if (sweep->listing)
            list_next(cache);
        else
            evict_next(cache, in_use, context);
    }
    return sweep->active;
}

void cache_shrink(struct cache *cache) {
    cache->shrink_asked = true;
}

bool cache_has_room(const struct cache *cache) {
    struct statvfs disk;
    if (statvfs(cache->runners, &disk) != 0 || disk.f_blocks == 0)
        return true;
    return (uint64_t)disk.f_bavail * disk.f_frsize >= ROOM_BYTES;
}

static bool store_file(const char *folder, const char *name, const json_t *content,
                       struct error *error) {
    char *path = xasprintf("%s/%s", folder, name);
    const char *bytes = json_string_value(content);
    size_t length = json_string_length(content);
    struct text present = {0};
    bool stored = (file_read(path, KERNEL_MAX_BYTES, &present, error) && present.length == length &&
                   (length == 0 || memcmp(present.data, bytes, length) == 0)) ||
                  file_write_atomic(path, bytes, length, 0600, error);
    text_free(&present);
    free(path);
    return stored;
}

char *cache_store_kernel(struct cache *cache, const struct kernel *kernel, struct error *error) {
    char *folder = xasprintf("%s/%s", cache->kernels, kernel->hash);
    bool stored = folder_create(folder, 0700, error);
    const char *name;
    const json_t *content;
    json_object_foreach (kernel->files, name, content) {
        stored = stored && store_file(folder, name, content, error);
    }
    if (stored)
        return folder;
    free(folder);
    return NULL;
}
