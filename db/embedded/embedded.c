#include "db/embedded.h"

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "db/embedded/hold.h"
#include "db/embedded/server.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A cluster is made under this name, and renamed to its major version once it is whole. */
static const char UNFINISHED[] = "new";

enum {
    COPY_SECONDS = 24 * 3600,
    ORPHAN_SECONDS = 60,
};

struct embedded {
    struct server server;
    int major;     /* of the data in use; 0 while there is none */
    char data[16]; /* its folder's name */
};

/* Older data folders are what upgrades left behind. */
static void find_data(struct embedded *embedded) {
    DIR *folder = opendir(embedded->server.home);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int64_t major;
        if (text_to_int(entry->d_name, &major) && major > embedded->major && major < 1000)
            embedded->major = (int)major;
    }
    if (folder)
        closedir(folder);
    snprintf(embedded->data, sizeof embedded->data, "%d", embedded->major);
}

bool embedded_exists(const char *state_folder) {
    struct embedded embedded = {.server.home = xasprintf("%s/postgresql", state_folder)};
    find_data(&embedded);
    free(embedded.server.home);
    return embedded.major > 0;
}

static bool wait_for_lock(const struct server *server, enum hold_lock which, short type,
                          struct error *error) {
    while (!hold_lock(server->locks, which, type, true))
        if (errno != EINTR || stop_signals_seen())
            return error_errno(error, ERROR_FAILED, "cannot lock %s/locks", server->home);
    return true;
}

static bool open_home(struct server *server, const char *state_folder, struct error *error) {
    char *home = xasprintf("%s/postgresql", state_folder);
    /* Root's PostgreSQL runs as another user, who passes through. */
    int mode = geteuid() == 0 ? 0711 : 0700;
    bool ok = folder_create(state_folder, mode, error) && folder_create(home, mode, error);
    if (ok && (!(server->home = realpath(home, NULL)) || (geteuid() == 0 && chmod(home, mode))))
        ok = error_errno(error, ERROR_INPUT, "%s", home);
    free(home);
    if (!ok) {
        error->kind = ERROR_INPUT;
        return error_prefix(error, "cannot use the state folder (see --state)");
    }
    server->locks = hold_open(server->home, error);
    return server->locks >= 0;
}

/* An initdb whose command was killed runs on for a moment. */
static void outwait_orphaned_initdb(const struct embedded *embedded) {
    double deadline = clock_now() + ORPHAN_SECONDS;
    while (!embedded->major && hold_server_runs(embedded->server.locks) && clock_now() < deadline)
        clock_sleep(0.02);
}

/* Becomes a holder, with LOCK_CHANGE, and finds the server if one runs. */
static bool enter(struct embedded *embedded, const char *state_folder, struct error *error) {
    struct server *server = &embedded->server;
    server->locks = -1;
    if (!open_home(server, state_folder, error) ||
        !wait_for_lock(server, LOCK_CHANGE, F_WRLCK, error) ||
        !wait_for_lock(server, LOCK_HOLDERS, F_RDLCK, error))
        return false;
    find_data(embedded);
    outwait_orphaned_initdb(embedded);
    char *socket_folder;
    if (!hold_inspect(server->home, server->locks, &socket_folder, error))
        return false;
    if (socket_folder)
        server_set_socket_folder(server, socket_folder);
    return true;
}

static bool find_programs(const struct embedded *embedded, int major, struct programs *programs,
                          struct error *error) {
    if (programs_find(major, programs))
        return true;
    if (major <= 0)
        return error_set(error, ERROR_FAILED,
                         "PostgreSQL is not installed. Install it (apt-get install postgresql), "
                         "name its bin folder in TUNEFLEET_POSTGRESQL, or use --db URI");
    return error_set(error, ERROR_FAILED,
                     "PostgreSQL %d wrote %s and is not installed. Install it (apt-get install "
                     "postgresql-%d) or name its bin folder in TUNEFLEET_POSTGRESQL. Then "
                     "`tunefleet database --upgrade` moves the data to a newer version",
                     major, embedded->server.home, major);
}

static bool adopt_unfinished(struct embedded *embedded, int major, struct error *error) {
    char *from = xasprintf("%s/%s", embedded->server.home, UNFINISHED);
    char *to = xasprintf("%s/%d", embedded->server.home, major);
    int home = open(embedded->server.home, O_RDONLY | O_CLOEXEC);
    bool ok = (rename(from, to) == 0 && fsync(home) == 0) ||
              error_errno(error, ERROR_FAILED, "cannot create %s", to);
    if (home >= 0)
        close(home);
    free(to);
    free(from);
    find_data(embedded);
    return ok;
}

static bool start(struct embedded *embedded, struct error *error) {
    struct server *server = &embedded->server;
    struct programs programs = {0};
    bool ok = find_programs(embedded, embedded->major, &programs, error) &&
              server_prepare(server, embedded->data, error);
    /* It takes seconds, and may be the first sign of a mistyped --state. */
    if (ok && !embedded->major)
        log_info("Creating a new database in %s.", server->home);
    ok = ok &&
         (embedded->major || (server_create(server, &programs, UNFINISHED, error) &&
                              adopt_unfinished(embedded, programs.major, error))) &&
         server_start(server, &programs, embedded->data, error);
    free(programs.folder);
    return ok;
}

struct embedded *embedded_acquire(const char *state_folder, struct error *error) {
    struct embedded *embedded = xcalloc(1, sizeof *embedded);
    struct server *server = &embedded->server;
    bool ok = enter(embedded, state_folder, error);
    /* A server that was found may be on its way out. */
    if (ok && !(server->uri && server_await(server, error)))
        ok = !hold_server_runs(server->locks) && start(embedded, error);
    if (!ok) {
        embedded_release(embedded);
        return NULL;
    }
    hold_lock(server->locks, LOCK_CHANGE, F_UNLCK, false);
    return embedded;
}

void embedded_release(struct embedded *embedded) {
    if (!embedded)
        return;
    struct server *server = &embedded->server;
    if (server->uri && hold_lock(server->locks, LOCK_CHANGE, F_WRLCK, true) &&
        hold_lock(server->locks, LOCK_HOLDERS, F_WRLCK, false)) {
        if (server_stop(server, embedded->data))
            hold_clear(server->home, server->socket_folder);
        else
            log_warning("PostgreSQL is still stopping; see %s/log", server->home);
    }
    if (server->locks >= 0)
        close(server->locks);
    free(server->home);
    free(server->socket_folder);
    free(server->uri);
    free(embedded);
}

const char *embedded_uri(const struct embedded *embedded) {
    return embedded->server.uri;
}

char *embedded_programs_folder(const struct embedded *embedded) {
    struct programs programs;
    return programs_find(embedded->major, &programs) ? programs.folder : NULL;
}

const char *embedded_socket_folder(const struct embedded *embedded) {
    return embedded->server.socket_folder;
}

/* Runs pg_dump or psql, which both take a database and a file. */
static bool run_client(const struct programs *programs, const char *name, const char *flag,
                       const char *uri, const char *file, struct error *error) {
    char *program = xasprintf("%s/%s", programs->folder, name);
    const char *argv[] = {program, flag, "--dbname", uri, "--file", file, NULL};
    const char *environment[] = {"PSQLRC=/dev/null", NULL};
    char *output = NULL;
    bool ok =
        process_run(&(struct process_options){argv, environment}, COPY_SECONDS, &output, error);
    free(output);
    free(program);
    return ok;
}

static bool copy_data(struct embedded *embedded, const struct programs *old,
                      const struct programs *new, struct error *error) {
    struct server *server = &embedded->server;
    char *dump = xasprintf("%s/upgrade.sql", server->home);
    bool ok = server_prepare(server, embedded->data, error) &&
              file_write_atomic(dump, "", 0, 0600, error) &&
              server_start(server, old, embedded->data, error) &&
              run_client(new, "pg_dump", "--no-owner", server->uri, dump, error);
    server_stop(server, embedded->data);
    ok = ok && server_create(server, new, UNFINISHED, error) &&
         server_start(server, new, UNFINISHED, error) &&
         run_client(new, "psql", "--set=ON_ERROR_STOP=1", server->uri, dump, error);
    if (!server_stop(server, UNFINISHED) && ok)
        ok = error_set(error, ERROR_FAILED, "PostgreSQL did not stop; see %s/log", server->home);
    unlink(dump);
    free(dump);
    return ok && adopt_unfinished(embedded, new->major, error);
}

bool embedded_upgrade(const char *state_folder, int *from, int *to, struct error *error) {
    struct embedded *embedded = xcalloc(1, sizeof *embedded);
    struct programs old = {0}, new = {0};
    bool ok = enter(embedded, state_folder, error);
    if (ok && !embedded->major)
        ok = error_set(error, ERROR_INPUT, "%s has no database", state_folder);
    if (ok && embedded->server.uri)
        ok = error_set(error, ERROR_FAILED, "%s is in use: let its commands end", state_folder);
    *from = embedded->major;
    ok = ok && find_programs(embedded, embedded->major, &old, error) &&
         find_programs(embedded, PROGRAMS_NEWEST, &new, error) &&
         (new.major == old.major || copy_data(embedded, &old, &new, error));
    *to = embedded->major;
    free(old.folder);
    free(new.folder);
    embedded_release(embedded);
    return ok;
}
