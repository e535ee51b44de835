/* Backup, restore and upgrade, which all pass the data through a dump. */
#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "db/embedded.h"
#include "db/embedded/hold.h"
#include "db/embedded/home.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    COPY_SECONDS = 24 * 3600,
    DUMP_END_BYTES = 512,
};

/* The children of a command that was just killed keep its locks for a moment. */
static const double HOLDER_PATIENCE_SECONDS = 1;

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

/* Makes the dump the data in use, under the version of `programs`. */
static bool load_dump(struct embedded *embedded, const struct programs *programs, const char *dump,
                      struct error *error) {
    struct server *server = &embedded->server;
    return server_create(server, programs, UNFINISHED, error) &&
           server_start(server, programs, UNFINISHED, error) &&
           run_client(programs, "psql", "--set=ON_ERROR_STOP=1", server->uri, dump, error) &&
           server_stop(server, UNFINISHED, error) &&
           home_adopt_unfinished(embedded, programs->major, error);
}

/* Removes the temporary files, and lets go of the state. */
static void finish(struct embedded *embedded) {
    struct error error;
    if (embedded->server.uri && !home_discard_unfinished(embedded, &error))
        log_warning("%s", error.message);
    embedded_release(embedded);
}

/* A server that runs proves nothing: the command that started it may have been killed. */
static bool require_no_other_holder(const struct server *server, const char *state_folder,
                                    struct error *error) {
    double deadline = clock_now() + HOLDER_PATIENCE_SECONDS;
    while (!hold_lock(server->locks, LOCK_HOLDERS, F_WRLCK, false)) {
        if (clock_now() > deadline)
            return error_set(error, ERROR_FAILED, "%s is in use: let its commands end",
                             state_folder);
        clock_sleep(0.02);
    }
    return true;
}

static bool move_data(struct embedded *embedded, const struct programs *old,
                      const struct programs *new, struct error *error) {
    struct server *server = &embedded->server;
    char *dump = xasprintf("%s/" UPGRADE_DUMP, server->home);
    bool ok = (server->uri || server_prepare(server, embedded->data, error)) &&
              server_stop(server, embedded->data, error) &&
              file_write_atomic(dump, "", 0, 0600, error) &&
              server_start(server, old, embedded->data, error) &&
              run_client(new, "pg_dump", "--no-owner", server->uri, dump, error) &&
              server_stop(server, embedded->data, error) && load_dump(embedded, new, dump, error);
    free(dump);
    return ok;
}

static bool require_database(const char *state_folder, struct error *error) {
    return embedded_exists(state_folder) ||
           error_set(error, ERROR_INPUT, "%s has no database", state_folder);
}

bool embedded_upgrade(const char *state_folder, int *from, int *to, struct error *error) {
    if (!require_database(state_folder, error))
        return false;
    struct embedded *embedded = xcalloc(1, sizeof *embedded);
    struct programs old = {0}, new = {0};
    bool ok = home_enter(embedded, state_folder, error) &&
              require_no_other_holder(&embedded->server, state_folder, error);
    *from = embedded->major;
    ok = ok && home_find_programs(embedded, embedded->major, &old, error) &&
         home_find_programs(embedded, PROGRAMS_NEWEST, &new, error) &&
         (new.major == old.major || move_data(embedded, &old, &new, error));
    *to = embedded->major;
    free(old.folder);
    free(new.folder);
    finish(embedded);
    return ok;
}

static bool write_dump(const char *state_folder, const char *file, struct error *error) {
    struct embedded *embedded = embedded_acquire(state_folder, error);
    struct programs programs = {0};
    bool ok = embedded && home_find_programs(embedded, embedded->major, &programs, error) &&
              run_client(&programs, "pg_dump", "--no-owner", embedded->server.uri, file, error);
    free(programs.folder);
    embedded_release(embedded);
    return ok;
}

bool embedded_backup(const char *state_folder, const char *file, struct error *error) {
    if (!require_database(state_folder, error))
        return false;
    struct stat status;
    if (text_equal(file, "-") || (lstat(file, &status) == 0 && !S_ISREG(status.st_mode)))
        return error_set(error, ERROR_INPUT,
                         "%s is not an ordinary file; for a stream, run `tunefleet database -- "
                         "pg_dump --no-owner`",
                         file);
    /* The name is fixed, so that the next backup replaces what an interrupted one left. */
    char *partial = xasprintf("%s.partial", file);
    int held = open(partial, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    bool ok = (held >= 0 || error_errno(error, ERROR_INPUT, "cannot write %s", partial)) &&
              (flock(held, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK ||
               error_set(error, ERROR_FAILED, "another backup is writing %s", file));
    if (ok) {
        ok = write_dump(state_folder, partial, error) &&
             ((fsync(held) == 0 && rename(partial, file) == 0) ||
              error_errno(error, ERROR_FAILED, "cannot write %s", file));
        if (ok)
            file_sync_parent(file);
        else
            unlink(partial);
    }
    if (held >= 0)
        close(held);
    free(partial);
    return ok;
}

/* psql takes a dump that was cut short without complaint, so we look for pg_dump's last words. */
static bool check_dump(const char *file, struct error *error) {
    static const char last_words[] = "-- PostgreSQL database dump complete";
    int dump = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (dump < 0)
        return error_errno(error, ERROR_INPUT, "cannot read %s", file);
    char end[DUMP_END_BYTES];
    off_t size = lseek(dump, 0, SEEK_END);
    ssize_t length = pread(dump, end, sizeof end, MAX(size - DUMP_END_BYTES, 0));
    close(dump);
    return (length > 0 && memmem(end, (size_t)length, last_words, strlen(last_words))) ||
           error_set(error, ERROR_INPUT,
                     "%s is not a whole backup: it was cut short, or is not a file of pg_dump's "
                     "plain SQL in UTF-8",
                     file);
}

bool embedded_restore(const char *state_folder, const char *file, struct error *error) {
    if (!check_dump(file, error))
        return false;
    struct embedded *embedded = xcalloc(1, sizeof *embedded);
    struct programs programs = {0};
    bool ok = home_enter(embedded, state_folder, error) &&
              (!embedded->major ||
               error_set(error, ERROR_INPUT,
                         "%s has a database already; restore into a new --state", state_folder)) &&
              home_find_programs(embedded, PROGRAMS_PREFERRED, &programs, error) &&
              server_prepare(&embedded->server, UNFINISHED, error) &&
              load_dump(embedded, &programs, file, error);
    free(programs.folder);
    finish(embedded);
    return ok;
}
