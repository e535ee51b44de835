/* The compile pool: processes that build the queued binaries, a fixed number at a time. */
#pragma once

#include "worker/child/settings.h"
#include "worker/child/watches.h"
#include "worker/compile/binaries.h"

struct pool;

/* Borrows its arguments. */
struct pool *pool_new(const struct worker_settings *settings, struct binaries *binaries,
                      struct cache *cache);
void pool_free(struct pool *pool);
/* Starts the processes for a kind of runner ahead of need, since imports take seconds. */
void pool_warm(struct pool *pool, enum runner_kind kind, const struct device *device);
void pool_watch(const struct pool *pool, struct watches *watches);
/* Takes answers and enforces deadlines. */
void pool_collect(struct pool *pool);
/* Hands queued binaries to free processes. */
void pool_dispatch(struct pool *pool);
/* Why this host cannot compile at present (a full disk), or NULL. */
const char *pool_blocked(const struct pool *pool);
/* The time spent compiling, over all processes, since the last call. */
double pool_take_seconds(struct pool *pool);
