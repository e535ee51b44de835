#include "db/embedded/home.h"

#include "common/base/files.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "db/embedded.h"
#include "db/embedded/hold.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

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

bool home_discard_unfinished(struct embedded *embedded, struct error *error) {
    const struct server *server = &embedded->server;
    char *folder = xasprintf("%s/" UNFINISHED, server->home);
    char *dump = xasprintf("%s/" UPGRADE_DUMP, server->home);
    /* Unless the real data's server is up, whatever runs is an initdb or the copy's server. */
    bool ok = !folder_exists(folder) || server_is_up(server, embedded->data) ||
              server_stop(server, UNFINISHED, error);
    if (ok) {
        folder_remove(folder);
        unlink(dump);
    }
    free(dump);
    free(folder);
    return ok;
}

bool home_enter(struct embedded *embedded, const char *state_folder, struct error *error) {
    struct server *server = &embedded->server;
    server->locks = -1;
    if (!open_home(server, state_folder, error) ||
        !wait_for_lock(server, LOCK_CHANGE, F_WRLCK, error) ||
        !wait_for_lock(server, LOCK_HOLDERS, F_RDLCK, error))
        return false;
    find_data(embedded);
    char *socket_folder;
    if (!hold_inspect(server->home, server->locks, &socket_folder, error))
        return false;
    bool ok = home_discard_unfinished(embedded, error);
    if (ok && socket_folder && hold_server_runs(server->locks)) {
        server_set_socket_folder(server, socket_folder);
        return true;
    }
    if (ok && socket_folder)
        hold_clear(server->home, socket_folder);
    free(socket_folder);
    return ok;
}

bool home_find_programs(const struct embedded *embedded, int major, struct programs *programs,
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

bool home_adopt_unfinished(struct embedded *embedded, int major, struct error *error) {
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
