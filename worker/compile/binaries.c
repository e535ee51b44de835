#include "worker/compile/binaries.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "worker/child/answer.h"
#include "worker/compile/program.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* Long enough for a campaign's other tasks; short enough that a mended toolchain is noticed. */
static const double FAILURE_MEMORY_SECONDS = 300;

struct list {
    struct binary *first, *last;
};

struct binaries {
    struct cache *cache;
    void *by_key; /* a tsearch tree */
    struct list queue;
    struct list failures; /* oldest first; each is held by this list */
};

static void list_append(struct list *list, struct binary *binary) {
    binary->next = NULL;
    *(list->last ? &list->last->next : &list->first) = binary;
    list->last = binary;
}

static void list_remove(struct list *list, const struct binary *binary) {
    struct binary *before = NULL;
    for (struct binary *item = list->first; item != binary; item = item->next)
        before = item;
    *(before ? &before->next : &list->first) = binary->next;
    if (list->last == binary)
        list->last = before;
}

static int by_key(const void *left, const void *right) {
    const struct binary *a = left, *b = right;
    return strcmp(a->recipe.key, b->recipe.key);
}

static struct binary *find(const struct binaries *binaries, const char *key) {
    struct binary wanted = {.recipe.key = key};
    struct binary **found = tfind(&wanted, &binaries->by_key, by_key);
    return found ? *found : NULL;
}

struct binaries *binaries_new(struct cache *cache) {
    struct binaries *binaries = xcalloc(1, sizeof *binaries);
    binaries->cache = cache;
    return binaries;
}

static void forget_failure(struct binaries *binaries, struct binary *binary) {
    list_remove(&binaries->failures, binary);
    binary->failed_at = 0;
    binaries_release(binaries, binary);
}

void binaries_free(struct binaries *binaries) {
    if (!binaries)
        return;
    while (binaries->failures.first)
        forget_failure(binaries, binaries->failures.first);
    assert(!binaries->by_key);
    free(binaries);
}

static void enqueue(struct binaries *binaries, struct binary *binary) {
    binary->state = BINARY_QUEUED;
    list_append(&binaries->queue, binary);
}

static void set_ready(struct binary *binary) {
    binary->state = BINARY_READY;
    binary->program = program_of(binary->folder);
}

static struct binary *create(struct binaries *binaries, const struct recipe *recipe) {
    struct binary *binary = xcalloc(1, sizeof *binary);
    binary->recipe = *recipe;
    binary->recipe.key = xstrdup(recipe->key);
    binary->recipe.kernel_folder = xstrdup(recipe->kernel_folder);
    json_incref(recipe->details);
    binary->folder = cache_entry_path(binaries->cache, recipe->key);
    if (!tsearch(binary, &binaries->by_key, by_key))
        abort();
    if (cache_lookup(binaries->cache, recipe->key, &binary->compile_seconds))
        set_ready(binary);
    else
        enqueue(binaries, binary);
    return binary;
}

struct binary *binaries_hold(struct binaries *binaries, const struct recipe *recipe) {
    struct binary *binary = find(binaries, recipe->key);
    if (!binary)
        binary = create(binaries, recipe);
    binary->holders++;
    if (recipe->limit_seconds <= binary->recipe.limit_seconds)
        return binary;
    binary->recipe.limit_seconds = recipe->limit_seconds;
    if (binary->state == BINARY_FAILED && binary->status == TRIAL_COMPILE_TIMEOUT) {
        if (binary->failed_at > 0)
            forget_failure(binaries, binary);
        enqueue(binaries, binary);
    }
    return binary;
}

void binaries_release(struct binaries *binaries, struct binary *binary) {
    if (--binary->holders)
        return;
    if (binary->state == BINARY_QUEUED)
        list_remove(&binaries->queue, binary);
    tdelete(binary, &binaries->by_key, by_key);
    free((char *)binary->recipe.key);
    free((char *)binary->recipe.kernel_folder);
    json_decref(binary->recipe.details);
    free(binary->folder);
    free(binary->message);
    free(binary);
}

void binaries_rebuild(struct binaries *binaries, struct binary *binary) {
    if (binary->state != BINARY_READY)
        return;
    cache_discard(binaries->cache, binary->recipe.key);
    enqueue(binaries, binary);
}

struct binary *binaries_first_queued(const struct binaries *binaries) {
    return binaries->queue.first;
}

void binaries_begin(struct binaries *binaries, struct binary *binary) {
    list_remove(&binaries->queue, binary);
    binary->state = BINARY_BUILDING;
    binary->holders++;
}

void binaries_built(struct binaries *binaries, struct binary *binary, double seconds) {
    set_ready(binary);
    binary->compile_seconds = seconds;
    binaries_release(binaries, binary);
}

void binaries_failed(struct binaries *binaries, struct binary *binary, double seconds,
                     enum trial_status status, const char *message) {
    binary->state = BINARY_FAILED;
    binary->compile_seconds = seconds;
    binary->status = status;
    free(binary->message);
    binary->message = answer_tidy_message(message);
    /* Without a compile, the failure says nothing about the binary. */
    if (seconds > 0) {
        binary->failed_at = clock_now();
        list_append(&binaries->failures, binary);
    } else {
        binaries_release(binaries, binary);
    }
}

void binaries_retry(struct binaries *binaries, struct binary *binary) {
    enqueue(binaries, binary);
    binaries_release(binaries, binary);
}

static bool in_use(const char *key, void *binaries) {
    return find(binaries, key) != NULL;
}

bool binaries_tend(struct binaries *binaries) {
    struct binary *oldest = binaries->failures.first;
    if (oldest && clock_now() - oldest->failed_at > FAILURE_MEMORY_SECONDS)
        forget_failure(binaries, oldest);
    return cache_tend(binaries->cache, in_use, binaries);
}
