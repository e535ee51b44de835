#include "coordinator/dashboard/readers.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "db/dashboard/reader.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

enum {
    MAX_READERS = 4,
    WAIT_SECONDS = 20,
};

struct readers {
    sem_t turns;
    pthread_mutex_t lock; /* of the address and the idle connections */
    char *uri;
    struct db *idle[MAX_READERS];
    size_t idle_count;
    atomic_bool down, warned;
};

struct readers *readers_new(void) {
    struct readers *readers = xcalloc(1, sizeof *readers);
    sem_init(&readers->turns, 0, MAX_READERS);
    pthread_mutex_init(&readers->lock, NULL);
    return readers;
}

void readers_free(struct readers *readers) {
    if (!readers)
        return;
    while (readers->idle_count > 0)
        db_close(readers->idle[--readers->idle_count]);
    sem_destroy(&readers->turns);
    pthread_mutex_destroy(&readers->lock);
    free(readers->uri);
    free(readers);
}

void readers_aim(struct readers *readers, const char *uri) {
    pthread_mutex_lock(&readers->lock);
    free(readers->uri);
    readers->uri = xstrdup(uri);
    pthread_mutex_unlock(&readers->lock);
}

bool readers_cut_off(const struct readers *readers) {
    return readers->down;
}

static bool await_turn(struct readers *readers, struct error *error) {
    struct timespec deadline = {time(NULL) + WAIT_SECONDS};
    while (sem_timedwait(&readers->turns, &deadline) != 0)
        if (errno != EINTR)
            return error_set(error, ERROR_UNAVAILABLE, "the database is too busy to answer");
    return true;
}

static struct db *take_idle(struct readers *readers) {
    pthread_mutex_lock(&readers->lock);
    struct db *db = readers->idle_count > 0 ? readers->idle[--readers->idle_count] : NULL;
    pthread_mutex_unlock(&readers->lock);
    return db;
}

static struct db *open_new(struct readers *readers, struct error *error) {
    pthread_mutex_lock(&readers->lock);
    char *uri = xstrdup(readers->uri);
    pthread_mutex_unlock(&readers->lock);
    bool could_write = false;
    struct db *db = db_reader_open(uri, &could_write, error);
    free(uri);
    if (atomic_exchange(&readers->down, !db) != !db) {
        if (db)
            log_info("the database answers again");
        else if (error->kind == ERROR_UNAVAILABLE)
            log_warning("%s", error->message);
    }
    if (could_write && !atomic_exchange(&readers->warned, true))
        log_warning("this database role may write, though its sessions here are read-only; give "
                    "the dashboard its own: CREATE ROLE dashboard LOGIN IN ROLE pg_read_all_data");
    return db;
}

/* A lost connection is closed, since reconnecting would forget the reader's settings. */
static bool run_on(struct readers *readers, struct db *db, reader_work *work, void *context,
                   bool *lost, struct error *error) {
    bool began = db_begin(db, error);
    bool ok = began && db_end(db, work(db, context, error), error);
    *lost = !began || db_socket(db) < 0;
    if (*lost) {
        db_close(db);
    } else {
        pthread_mutex_lock(&readers->lock);
        readers->idle[readers->idle_count++] = db;
        pthread_mutex_unlock(&readers->lock);
    }
    return ok;
}

bool readers_run(struct readers *readers, reader_work *work, void *context, struct error *error) {
    if (!await_turn(readers, error))
        return false;
    bool lost = true;
    struct db *db = take_idle(readers);
    bool ok = db && run_on(readers, db, work, context, &lost, error);
    if (!ok && lost)
        ok = (db = open_new(readers, error)) && run_on(readers, db, work, context, &lost, error);
    sem_post(&readers->turns);
    return ok;
}
