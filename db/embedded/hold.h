/* Who is using STATE/postgresql. Locks say so on one host, since the kernel drops them when their
 * owner dies. The file "host" says so to other hosts, since a shared disk may not carry locks. */
#pragma once

#include "common/base/error.h"

/* Bytes of the file "locks". */
enum hold_lock {
    LOCK_CHANGE,  /* exclusive while a command starts or stops the server */
    LOCK_HOLDERS, /* shared by the commands that use the server */
    LOCK_SERVER,  /* shared by the server's processes, which inherit it */
};

/* A new descriptor, with locks of its own, or -1. */
int hold_open(const char *home, struct error *error);
/* `type` is F_RDLCK, F_WRLCK or F_UNLCK. Safe after fork. */
bool hold_lock(int locks, enum hold_lock which, short type, bool wait);
bool hold_server_runs(int locks);

/* Refuses a folder that another host or container holds. `*socket_folder` (the caller frees it) is
 * that of the server which runs here, or NULL. */
MUST_CHECK bool hold_inspect(const char *home, int locks, char **socket_folder,
                             struct error *error);
MUST_CHECK bool hold_record(const char *home, const char *socket_folder, struct error *error);
/* Removes the record and the socket folder. */
void hold_clear(const char *home, const char *socket_folder);
