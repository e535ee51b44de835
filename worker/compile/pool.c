#include "worker/compile/pool.h"

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "worker/child/answer.h"
#include "worker/compile/program.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Starts that fail in a row, beyond one for each slot, before the queue is given up. */
    START_FAILURES_TOLERATED = 3,
    /* There are many compile processes, and they hold no inputs. */
    GROWTH_DIVISOR = 4,
};

static const double BLOCKED_SECONDS = 3;

/* A process serves one kind of runner and one model of card. */
struct compiler {
    struct runner *runner; /* NULL: a free place */
    enum runner_kind kind;
    const struct device *device;
    struct binary *binary; /* being built */
    char *staged;
    double since; /* when it began, or fell idle */
    double allowed_seconds;
};

struct pool {
    const struct worker_settings *settings;
    struct binaries *binaries;
    struct cache *cache;
    struct compiler *compilers;
    size_t count;
    unsigned building;
    unsigned start_failures[RUNNER_KINDS];
    char *blocked;
    double blocked_at;
    bool shrunk; /* since the last binary was stored */
    double seconds;
};

struct pool *pool_new(const struct worker_settings *settings, struct binaries *binaries,
                      struct cache *cache) {
    struct pool *pool = xcalloc(1, sizeof *pool);
    *pool = (struct pool){.settings = settings, .binaries = binaries, .cache = cache};
    return pool;
}

static void stop(struct compiler *compiler) {
    runner_stop(compiler->runner);
    compiler->runner = NULL;
}

/* Gives the binary that it was building, whose build the caller must end. */
static struct binary *detach(struct pool *pool, struct compiler *compiler) {
    struct binary *binary = compiler->binary;
    folder_remove(compiler->staged);
    free(compiler->staged);
    compiler->staged = NULL;
    compiler->binary = NULL;
    compiler->since = clock_now();
    pool->building--;
    return binary;
}

void pool_free(struct pool *pool) {
    if (!pool)
        return;
    for (size_t i = 0; i < pool->count; i++)
        runner_kill(pool->compilers[i].runner);
    for (size_t i = 0; i < pool->count; i++) {
        stop(&pool->compilers[i]);
        if (pool->compilers[i].binary)
            binaries_retry(pool->binaries, detach(pool, &pool->compilers[i]));
    }
    free(pool->compilers);
    free(pool->blocked);
    free(pool);
}

static bool serves(const struct compiler *compiler, enum runner_kind kind,
                   const struct device *device) {
    return compiler->runner && compiler->kind == kind &&
           strcmp(compiler->device->model, device->model) == 0;
}

/* One process may have been killed from outside. When none starts, waiting would never end. */
static void start_failed(struct pool *pool, enum runner_kind kind, const struct error *why) {
    log_debug("a compile process did not start: %s", why->message);
    if (++pool->start_failures[kind] < pool->settings->compile_slots + START_FAILURES_TOLERATED)
        return;
    struct binary *binary = binaries_first_queued(pool->binaries);
    for (struct binary *next; binary; binary = next) {
        next = binary->next;
        if (binary->recipe.kind != kind)
            continue;
        if (pool->start_failures[kind])
            log_warning("cannot compile: %s", why->message);
        pool->start_failures[kind] = 0;
        binaries_begin(pool->binaries, binary);
        binaries_failed(pool->binaries, binary, 0, TRIAL_COMPILE_ERROR, why->message);
    }
}

void pool_warm(struct pool *pool, enum runner_kind kind, const struct device *device) {
    unsigned running = 0;
    for (size_t i = 0; i < pool->count; i++)
        running += serves(&pool->compilers[i], kind, device);
    for (size_t place = 0; running < pool->settings->compile_slots; running++) {
        struct error error;
        struct runner *runner =
            runner_start(&pool->settings->runner, kind, RUNNER_COMPILE, device, &error);
        if (!runner) {
            start_failed(pool, kind, &error);
            return;
        }
        while (place < pool->count && pool->compilers[place].runner)
            place++;
        *(place < pool->count ? &pool->compilers[place]
                              : ARRAY_APPEND(pool->compilers, pool->count)) = (struct compiler){
            .runner = runner, .kind = kind, .device = device, .since = clock_now()};
    }
}

void pool_watch(const struct pool *pool, struct watches *watches) {
    for (size_t i = 0; i < pool->count; i++)
        watches_add_runner(watches, pool->compilers[i].runner);
}

/* A full disk is no fault of the binary. First the cache gives way, and then the host's cards. */
static void out_of_room(struct pool *pool, const char *message) {
    if (!pool->shrunk) {
        pool->shrunk = true;
        cache_shrink(pool->cache);
        return;
    }
    if (!pool->blocked) {
        char *tidy = answer_tidy_message(message);
        pool->blocked = xasprintf("cannot store compiled binaries: %s", tidy);
        log_warning("%s", pool->blocked);
        free(tidy);
    }
    pool->blocked_at = clock_now();
}

static bool blames_the_disk(const struct pool *pool, const char *message) {
    return strstr(message, "No space left on device") || strstr(message, "Disk quota exceeded") ||
           !cache_has_room(pool->cache);
}

static double allowance(const struct pool *pool, const struct binary *binary) {
    return fmin(binary->recipe.limit_seconds, pool->settings->compile_seconds);
}

/* A process that died or stalled may have been killed or paused from outside: it gets one more. */
static void build_failed(struct pool *pool, struct compiler *compiler, enum trial_status status,
                         const char *message, bool accident) {
    double seconds = clock_now() - compiler->since;
    bool no_room = blames_the_disk(pool, message);
    struct binary *binary = detach(pool, compiler);
    pool->seconds += seconds;
    if (no_room)
        out_of_room(pool, message);
    if (no_room || (accident && binary->accidents++ == 0))
        binaries_retry(pool->binaries, binary);
    else
        binaries_failed(pool->binaries, binary, seconds, status, message);
}

static void store(struct pool *pool, struct compiler *compiler) {
    double seconds = clock_now() - compiler->since;
    struct error error;
    pool->seconds += seconds;
    if (cache_commit(pool->cache, compiler->staged, compiler->binary->recipe.key, seconds,
                     &error)) {
        pool->shrunk = false;
        binaries_built(pool->binaries, detach(pool, compiler), seconds);
    } else {
        out_of_room(pool, error.message);
        binaries_retry(pool->binaries, detach(pool, compiler));
    }
}

static void take_answer(struct pool *pool, struct compiler *compiler, const json_t *answer) {
    enum trial_status status = answer_status(answer);
    bool accident = status == TRIAL_OUT_OF_MEMORY || json_get_bool(answer, "fatal");
    if (status == TRIAL_OK) {
        program_record(compiler->staged, answer);
        store(pool, compiler);
    } else {
        build_failed(pool, compiler, status, answer_message(answer), accident);
    }
    if (accident || runner_memory_growth(compiler->runner) >
                        pool->settings->runner_growth_bytes / GROWTH_DIVISOR)
        stop(compiler);
}

static void take_end(struct pool *pool, struct compiler *compiler, enum runner_event event,
                     const struct error *why) {
    bool was_open = runner_is_open(compiler->runner);
    stop(compiler);
    if (!was_open) {
        start_failed(pool, compiler->kind, why);
    } else if (compiler->binary && event == RUNNER_TIMED_OUT) {
        char message[64];
        snprintf(message, sizeof message, "the compile took more than %.4g s",
                 compiler->allowed_seconds);
        build_failed(pool, compiler, TRIAL_COMPILE_TIMEOUT, message,
                     compiler->allowed_seconds >= pool->settings->compile_seconds);
    } else if (compiler->binary) {
        build_failed(pool, compiler, TRIAL_COMPILE_ERROR, why->message, true);
    }
}

static void collect(struct pool *pool, struct compiler *compiler) {
    if (compiler->binary) {
        double allowed = allowance(pool, compiler->binary);
        runner_extend(compiler->runner, allowed - compiler->allowed_seconds);
        compiler->allowed_seconds = allowed;
    }
    bool was_open = runner_is_open(compiler->runner);
    json_t *answer;
    struct error why;
    enum runner_event event = runner_advance(compiler->runner, &answer, &why);
    if (!was_open && runner_is_open(compiler->runner)) {
        pool->start_failures[compiler->kind] = 0;
        compiler->since = clock_now();
    }
    if (event == RUNNER_ANSWERED)
        take_answer(pool, compiler, answer);
    else if (event != RUNNER_QUIET)
        take_end(pool, compiler, event, &why);
    else if (was_open && !compiler->binary && !binaries_first_queued(pool->binaries) &&
             clock_now() - compiler->since > pool->settings->idle_seconds)
        stop(compiler);
    json_decref(answer);
}

void pool_collect(struct pool *pool) {
    for (size_t i = 0; i < pool->count; i++)
        if (pool->compilers[i].runner)
            collect(pool, &pool->compilers[i]);
    if (!pool->blocked || clock_now() - pool->blocked_at < BLOCKED_SECONDS)
        return;
    pool->blocked_at = clock_now();
    if (cache_has_room(pool->cache)) {
        log_info("trying to store compiled binaries again");
        free(pool->blocked);
        pool->blocked = NULL;
    }
}

static struct compiler *find_idle(const struct pool *pool, const struct recipe *recipe) {
    for (size_t i = 0; i < pool->count; i++) {
        struct compiler *compiler = &pool->compilers[i];
        if (serves(compiler, recipe->kind, recipe->device) && !compiler->binary &&
            runner_is_open(compiler->runner))
            return compiler;
    }
    return NULL;
}

static void begin(struct pool *pool, struct compiler *compiler, struct binary *binary) {
    struct error error;
    compiler->staged = cache_stage(pool->cache, &error);
    if (!compiler->staged) {
        out_of_room(pool, error.message);
        return;
    }
    binaries_begin(pool->binaries, binary);
    pool->building++;
    compiler->binary = binary;
    compiler->since = clock_now();
    compiler->allowed_seconds = allowance(pool, binary);
    runner_send(compiler->runner,
                json_pack("{s:s, s:o, s:O, s:o}", "op", "compile", "kernel",
                          json_text(binary->recipe.kernel_folder), "recipe", binary->recipe.details,
                          "folder", json_text(compiler->staged)),
                compiler->allowed_seconds, compiler->allowed_seconds);
}

void pool_dispatch(struct pool *pool) {
    struct recipe unserved = {0};
    struct binary *binary = binaries_first_queued(pool->binaries);
    for (struct binary *next;
         binary && !pool->blocked && pool->building < pool->settings->compile_slots;
         binary = next) {
        next = binary->next;
        if (binary->recipe.kind == unserved.kind && binary->recipe.device == unserved.device)
            continue;
        struct compiler *compiler = find_idle(pool, &binary->recipe);
        if (compiler)
            begin(pool, compiler, binary);
        else
            unserved = binary->recipe;
    }
    if (unserved.device)
        pool_warm(pool, unserved.kind, unserved.device);
}

const char *pool_blocked(const struct pool *pool) {
    return pool->blocked;
}

double pool_take_seconds(struct pool *pool) {
    double seconds = pool->seconds;
    pool->seconds = 0;
    return seconds;
}
