/* Creating, starting and stopping the PostgreSQL in STATE/postgresql. The caller has LOCK_CHANGE.
 */
#pragma once

#include "db/embedded/account.h"
#include "db/embedded/programs.h"

struct server {
    char *home;          /* STATE/postgresql, absolute; a data folder in it is named by its major */
    int locks;           /* see hold.h */
    char *socket_folder; /* with `uri`, NULL until a server is prepared or found */
    char *uri;
    struct account account;
};

/* Takes over `socket_folder`. */
void server_set_socket_folder(struct server *server, char *socket_folder);
/* Chooses the account, makes a socket folder and records our hold. `data`, here and below, is the
 * name of a data folder. */
MUST_CHECK bool server_prepare(struct server *server, const char *data, struct error *error);
/* Makes an empty cluster, replacing whatever `data` holds. */
MUST_CHECK bool server_create(struct server *server, const struct programs *programs,
                              const char *data, struct error *error);
/* Returns once the server takes connections. */
MUST_CHECK bool server_start(struct server *server, const struct programs *programs,
                             const char *data, struct error *error);
/* Waits until the server takes connections, or fails once its last process is gone. */
MUST_CHECK bool server_await(const struct server *server, struct error *error);
bool server_is_up(const struct server *server, const char *data);
/* Returns once every process of the server, or of an initdb, has ended. */
MUST_CHECK bool server_stop(const struct server *server, const char *data, struct error *error);
