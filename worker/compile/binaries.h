/* The binaries that tasks need: one record for each key, shared by every task and card, and the
 * queue of those that the cache does not hold. */
#pragma once

#include "common/kernel/trial.h"
#include "worker/child/runner.h"
#include "worker/compile/cache.h"

enum binary_state {
    BINARY_QUEUED,
    BINARY_BUILDING,
    BINARY_READY,
    BINARY_FAILED,
};

/* What it takes to build a binary. */
struct recipe {
    const char *key;
    json_t *details; /* the runner's */
    const char *kernel_folder;
    enum runner_kind kind;
    const struct device *device; /* outlives the binary */
    double limit_seconds;        /* INFINITY: only the worker's own timeout */
};

struct binary {
    struct recipe recipe; /* a copy, with the highest limit that was asked for */
    enum binary_state state;
    char *folder;
    uint64_t program;         /* of a ready one: see program.h */
    double compile_seconds;   /* as first measured */
    enum trial_status status; /* of a failed one */
    char *message;
    unsigned accidents; /* compiles that ended through no proven fault of its own */
    unsigned holders;
    double failed_at;
    struct binary *next; /* in the queue, or among the remembered failures */
};

struct binaries;

struct binaries *binaries_new(struct cache *cache);
/* Every binary must have been released, and none may be building. */
void binaries_free(struct binaries *binaries);

/* Finds the binary in memory or in the cache, or queues it. Release it afterwards. */
struct binary *binaries_hold(struct binaries *binaries, const struct recipe *recipe);
void binaries_release(struct binaries *binaries, struct binary *binary);
/* For one that a runner could not load. */
void binaries_rebuild(struct binaries *binaries, struct binary *binary);

/* For the compile pool. The queue is linked through `next`. */
struct binary *binaries_first_queued(const struct binaries *binaries);
/* Takes it off the queue. One of the next three ends the build, and may free the binary. */
void binaries_begin(struct binaries *binaries, struct binary *binary);
void binaries_built(struct binaries *binaries, struct binary *binary, double seconds);
void binaries_failed(struct binaries *binaries, struct binary *binary, double seconds,
                     enum trial_status status, const char *message);
void binaries_retry(struct binaries *binaries, struct binary *binary);

/* Forgets old failures and tends the cache. True while more is to be done. */
bool binaries_tend(struct binaries *binaries);
