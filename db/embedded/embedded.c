#include "db/embedded.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "db/embedded/hold.h"
#include "db/embedded/home.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static bool start(struct embedded *embedded, struct error *error) {
    struct server *server = &embedded->server;
    struct programs programs = {0};
    bool ok = home_find_programs(embedded, embedded->major, &programs, error) &&
              server_prepare(server, embedded->data, error);
    /* It takes seconds, and may be the first sign of a mistyped --state. */
    if (ok && !embedded->major)
        log_info("Creating a new database in %s.", server->home);
    ok = ok &&
         (embedded->major || (server_create(server, &programs, UNFINISHED, error) &&
                              home_adopt_unfinished(embedded, programs.major, error))) &&
         server_start(server, &programs, embedded->data, error);
    free(programs.folder);
    return ok;
}

struct embedded *embedded_acquire(const char *state_folder, struct error *error) {
    struct embedded *embedded = xcalloc(1, sizeof *embedded);
    struct server *server = &embedded->server;
    bool ok = home_enter(embedded, state_folder, error);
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
        struct error error;
        if (server_stop(server, embedded->data, &error))
            hold_clear(server->home, server->socket_folder);
        else
            log_warning("%s", error.message);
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
